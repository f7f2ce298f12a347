"""Settings that the host accepts, and that do not do what they seem to."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING
from mmlabelcheck.core.sources import SPLITS
from mmlabelcheck.core.words import brief, listed, quoted
from mmlabelcheck.labels.allowed_labels import class_count
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.masks.values import MASK_VALUE_RULES
from mmlabelcheck.rules.rule import Rule, proven

OLD_DATA_SECTION = Rule(
    'old-data-section',
    """The config describes its data in a section `data`, which nothing reads.
    That is the form of MMDetection 2.x and MMSegmentation 0.x. The inherited train_dataloader stays
    in effect. It is an error if that one leads to no data.""",
    example='A config for MMDetection 3 has data = dict(train=dict(...)).',
    repair='Move its values into train_dataloader.dataset and val_dataloader.dataset.',
    hides=[
        'missing-files',
        'unreadable-files',
        'broken-list-file',
        'suffix-mismatch',
        'annotation-encoding',
        'malformed-annotations',
        'duplicate-ids',
        'unknown-ids',
        'dataset-build-failed',
        'dataset-empty',
        'evaluator-file-differs',
    ],
)
LABEL_MAP_UNUSED = Rule(
    'label-map-unused',
    """A dataset class sets label_map, but its samples do not carry it.
    The base class lists the samples in its constructor, so a map that is set afterwards comes too
    late. It is an error if the masks are out of range without it.""",
    example='Your class sets self.label_map after super().__init__().',
    repair='Put the map into each sample in load_data_list, or convert the masks.',
    hides=MASK_VALUE_RULES,
)
VOC_NAMES_SHOWN = Rule(
    'voc-names-shown',
    """VOCMetric shows your scores under the names of Pascal VOC.
    VOCDataset takes a folder named VOC2007 or VOC2012 for that dataset. The scores are right, and
    the names beside them are not. Use XMLDataset, or rename the folder.""",
    example='A VOCDataset with your classes reads a folder named VOC2007.',
    repair="Set type='XMLDataset'.",
)
_LAST_OF_VOC = ('sofa', 'train', 'tvmonitor')


@check('sections of an older version', emits=[OLD_DATA_SECTION])
def check_old_data_section(evidence: Evidence) -> Results:
    root, sources = evidence.setup.config, evidence.setup.sources
    old = [split for split in SPLITS if root['data'][split].each()] if root else []
    if root is None or not old:
        return
    documents = evidence.scanned.coco_files
    files = [source.annotations.file or '' for source in evidence.setup.boxes]
    no_data = any(s.failure for s in sources) or any(
        documents[f].error for f in files if f in documents
    )
    no_data = no_data or any(s.listing and not s.listing.images for s in evidence.setup.masks)
    yield OLD_DATA_SECTION.found(
        proven(no_data),
        'nothing reads the section `data`, which is that of MMDetection 2.x or MMSegmentation 0.x',
        sources,
        config=[
            *(root['data'][split].here() for split in old),
            *(p for s in sources[:1] for p in s.places),
        ],
        notes=[
            f'Put these values into {listed(f"{split}_dataloader.dataset" for split in old)}. '
            'There, classes go into metainfo, and img_prefix or img_dir into data_prefix.'
        ],
    )


@check('the label_map of your dataset class', emits=[LABEL_MAP_UNUSED], reads=['labels'])
def check_unused_label_maps(evidence: Evidence) -> Results:
    changed, out_of_range = {}, False
    for outcome in evidence.masks:
        source, labels = outcome.source, outcome.trained
        table = source.mapping.unused_label_map or {}
        if any(table.get(label, label) != label for label in labels):
            changed[source] = table
            count = class_count(source, evidence.setup) or 256
            out_of_range |= any(
                label >= count and label in table and label != 255 for label in labels
            )
    if changed:
        first, table = next(iter(changed.items()))
        yield LABEL_MAP_UNUSED.found(
            ERROR if out_of_range else WARNING,
            f'{first.kind.value} sets label_map = {brief(table)}, but no sample carries it, so the '
            'masks are not mapped',
            changed,
            config=[source.kind for source in changed],
            notes=[
                'The samples are listed in the constructor of the base class. Override '
                'get_label_map, or set label_map in load_data_list before you call the base class.'
            ],
        )


@check("the names in VOCMetric's table", emits=[VOC_NAMES_SHOWN])
def check_voc_names_in_the_table(evidence: Evidence) -> Results:
    root = evidence.setup.config
    misnamed = [
        source
        for source in evidence.setup.boxes
        if root
        and any(one.type_name == 'VOCMetric' for one in root[f'{source.split}_evaluator'].walk())
        if source.taken_for
        and source.classes.names
        and tuple(source.classes.names[-3:]) != _LAST_OF_VOC
    ]
    if misnamed:
        first = misnamed[0]
        yield VOC_NAMES_SHOWN.found(
            WARNING,
            f'{first.kind.value} takes this data for {first.taken_for}, so the scores of '
            f"{quoted(first.classes.names or (), 3)} appear under the names 'aeroplane', "
            "'bicycle' and so on",
            misnamed,
            config=[one for source in misnamed for one in (source.kind, *source.places[-1:])],
            notes=["Use type='XMLDataset', or a folder with another name."],
        )
