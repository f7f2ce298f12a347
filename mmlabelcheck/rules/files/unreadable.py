"""Files that are missing or unreadable, broken lists, and images that are in two splits."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.effects.boxes import kept_images
from mmlabelcheck.model.box_formats import DARKNET, ULTRALYTICS
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.reading import ReadError, ReadFailure
from mmlabelcheck.model.report import ERROR, INFO, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.model.sources import Source
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.rule import Results, Rule, check, interleaved, places_of, splits_of

MISSING_FILES = Rule(
    'missing-files',
    """A sample's image or label file does not exist.
    Datasets do not look, so training stops when it reaches the sample. For YOLO trainers a missing
    label file means background, and is an error only if no image has one.""",
    ('class-lost',),
    hides=True,
)
UNREADABLE = Rule(
    'unreadable-files',
    """A file is empty, cut short or not what its name says.
    Label files are decoded in full, with the trainer's own decoder. Of images, only the header is
    read.""",
)
OVER_LIMITS = Rule(
    'file-over-limit',
    """A file was refused unread, because it is beyond mmlabelcheck's limits.
    The limits keep a damaged or hostile file from exhausting the machine.""",
)
BROKEN_LIST = Rule(
    'broken-list-file',
    """A list of samples has lines that the trainer misreads.
    Blank lines, a byte order mark, suffixes, extra columns and Windows separators all end up in a
    file name.""",
    ('missing-files', 'suffix-mismatch'),
)
EMPTY = Rule(
    'dataset-empty',
    """A dataset has no samples.
    MMEngine reports this as "need at least one array to concatenate", or hangs.""",
    hides=True,
    last_resort=True,
)
BUILD_FAILS = Rule(
    'dataset-build-failed',
    """The dataset cannot be built.
    The finding gives the trainer's own error, and the config lines that lead to it.""",
    ('dataset-empty', 'pipeline-fails'),
    hides=True,
    last_resort=True,
)
LEAK = Rule(
    'train-val-overlap',
    """The same image is in train and in val.
    The scores then measure memory. Copies are recognised by their size and two stretches of their
    bytes. An image that repeats within a split, as a blank tile does, is not counted.""",
)


class Files(NamedTuple):
    source: Source
    noun: str
    paths: Sequence[str]
    results: Mapping[str, Any]


def image_files(evidence: Evidence) -> Iterator[Files]:
    images = evidence.census.images
    for mask in evidence.masks:
        if mask.source.listing and not mask.source.is_semantic_map:
            yield Files(mask.source, 'image', mask.source.listing.images, images)
    for box in evidence.boxes:
        yield Files(box.source, 'image', kept_images(box), images)


def _label_files(evidence: Evidence) -> Iterator[Files]:
    census = evidence.census
    for mask in evidence.masks:
        if mask.source.listing:
            paths = mask.source.listing.labels
            if mask.observed:  # the user's loader may cope, so only its failures count
                paths = [t.path for t in census.samples(mask.source) if t.error]
            yield Files(mask.source, 'mask', paths, census.masks(mask.source))
    for source in evidence.setup.boxes:
        if source.listing and source.format.in_document:
            yield Files(
                source, 'annotation file', [source.annotations.file or ''], census.coco_files
            )
        elif source.listing:
            yield Files(source, 'label file', source.listing.labels, census.box_files(source))


class _Faults:
    def __init__(self) -> None:
        self.paths: dict[str, set[str]] = {}  # by noun
        self.sources: list[Source] = []
        self.samples: list[list[Sample]] = []
        self.everything: list[Source] = []  # sources in which no file of a kind was found

    def add(self, files: Files, errors: dict[str, ReadFailure], read: int) -> None:
        if errors:
            self.paths.setdefault(files.noun, set()).update(errors)
            self.sources.append(files.source)
            self.samples.append([Sample(path, errors[path].text) for path in sorted(errors)[:20]])
            self.everything += [files.source] * (len(errors) == read)

    def finding(
        self, rule: Rule, severity: Severity, state: str, note: str | None = None
    ) -> Finding:
        count = sum(map(len, self.paths.values()))
        what = listed(plural(len(paths), noun) for noun, paths in self.paths.items())
        return rule.found(
            severity,
            f'{what} {"is" if count == 1 else "are"} {state}',
            self.sources,
            config=places_of(self.everything),
            count=count,
            samples=interleaved(self.samples),
            notes=[note],
        )


@check
def unreadable_files(evidence: Evidence) -> Results:
    missing, unlabelled, broken, refused = _Faults(), _Faults(), _Faults(), _Faults()
    for files in (*_label_files(evidence), *image_files(evidence)):
        read = [path for path in files.paths if path in files.results]
        errors = {path: error for path in read if (error := files.results[path].error)}
        gone = {path: error for path, error in errors.items() if error.kind is ReadError.MISSING}
        over = {path: error for path, error in errors.items() if error.kind is ReadError.OVER_LIMIT}
        optional = files.noun == 'label file' and getattr(files.source, 'format', '') in (
            DARKNET,
            ULTRALYTICS,
        )
        # A label file under another spelling was not left out on purpose.
        optional = (
            optional and len(gone) < len(read) and not any(e.near_miss for e in gone.values())
        )
        (unlabelled if optional else missing).add(files, gone, len(read))
        refused.add(files, over, len(read))
        broken.add(files, {p: e for p, e in errors.items() if p not in gone and p not in over}, 0)
    if missing.paths:
        note = 'None was found, so check these paths. Relative ones start at the working folder.'
        yield missing.finding(MISSING_FILES, ERROR, 'missing', note if missing.everything else None)
    if unlabelled.paths:
        yield unlabelled.finding(MISSING_FILES, INFO, 'missing, which counts as background')
    if broken.paths:
        yield broken.finding(UNREADABLE, ERROR, 'empty, truncated or otherwise unreadable')
    if refused.paths:
        yield refused.finding(OVER_LIMITS, WARNING, 'not checked')


@check
def broken_lists(evidence: Evidence) -> Results:
    lists = [(s, s.listing) for s in evidence.setup.sources if s.listing and s.listing.list_faults]
    if lists:
        faults = {listing.list_file or '': listing.list_faults for _, listing in lists}
        file, ((line, cause), *_) = next(iter(faults.items()))
        count = sum(map(len, faults.values()))
        yield BROKEN_LIST.found(
            ERROR,
            f'{file}, line {line}: {cause}',
            [source for source, _ in lists],
            config=[
                s
                for source, listing in lists
                for s in source.places
                if _names(s.value, listing.list_file)
            ],
            count=count,
            samples=interleaved(
                [Sample(file, f'line {line}: {cause}') for line, cause in lines[:20]]
                for file, lines in faults.items()
            ),
        )


def _names(value: Any, file: str | None) -> bool:
    return isinstance(value, str) and bool(file and file.endswith(value.lstrip('./')))


@check
def unusable_datasets(evidence: Evidence) -> Results:
    setup = evidence.setup
    if failures := {source: source.failure for source in setup.sources if source.failure}:
        first, failure = next(iter(failures.items()))
        yield BUILD_FAILS.found(
            ERROR,
            f'{first.key} cannot be built: {failure.cause}',
            failures,
            config=places_of(failures) or [source.kind for source in failures],
            count=len(failures),
            fixes=[Fix('let the datasets differ in that', failure.patch)],
            notes=[
                *(f'{s.key}: {f.cause}' for s, f in failures.items() if f.cause != failure.cause),
                failure.hint,
            ],
        )
    empty: list[Source] = [
        source
        for source in setup.masks
        if source.listing
        and not source.listing.images
        and not source.listing.labels
        and not source.is_semantic_map
    ]
    notes = [
        f'No file under {source.images.folder or "."} ends in {source.images.suffix.value!r}.'
        for source in setup.masks
        if source in empty
        and source.images.suffix
        and source.listing
        and not source.listing.list_file
    ]
    for box in evidence.boxes:
        known = box.source.listing and (box.data.complete or not box.total) and not box.data.error
        if known and not box.image_kept.any():
            empty.append(box.source)
            notes += [f'All {box.total:,} images are removed by filter_cfg.'] * bool(box.total)
    if empty:
        yield EMPTY.found(
            ERROR,
            f'{listed(splits_of(empty))}: the dataset has no samples',
            empty,
            config=places_of(empty),
            count=len(empty),
            notes=notes,
        )


@check
def overlap(evidence: Evidence) -> Results:
    prints: dict[str, dict[str, str]] = {'train': {}, 'val': {}}
    sources = []
    for files in image_files(evidence):
        if files.source.split in prints:
            sources.append(files.source)
            known = ((path, files.results.get(path)) for path in files.paths)
            prints[files.source.split].update(
                {p: f.fingerprint for p, f in known if f and not f.error}
            )
    train, val = prints.values()
    repeats = [Counter(split.values()) for split in (train, val)]
    twins = {
        mark: path for path, mark in train.items() if repeats[0][mark] == repeats[1][mark] == 1
    }
    shared = {
        path: 'also in train' if path in train else f'a copy of {twins[mark]}'
        for path, mark in val.items()
        if path in train or mark in twins
    }
    if shared:
        yield LEAK.found(
            WARNING,
            f'{len(shared):,} of {plural(len(val), "val image")} '
            f'{"is" if len(shared) == 1 else "are"} also in train, which inflates the scores',
            sources,
            config=places_of(sources) if len(shared) == len(val) else (),
            count=len(shared),
            samples=[Sample(path, detail) for path, detail in list(shared.items())[:20]],
        )
