"""What a trainer's config declares, in terms that all trainers share."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Dict, Mapping, Sequence

if TYPE_CHECKING:
    from mmlabelcheck.model.census import Annotations


class Unset(Enum):
    UNSET = 'unset'


UNSET = Unset.UNSET
Patch = Dict[str, Any]  # dotted key -> new value, or UNSET
SPLITS = ('train', 'val', 'test')


@dataclass(frozen=True)
class Setting:
    """A config value, with the place that set it."""

    key: str
    value: Any
    file: str | None = None
    line: int | None = None
    origin: str = ''  # where the value comes from, if that line does not spell it out
    default: bool = False  # the config leaves the key out
    editable: bool = True
    along: Patch = field(default_factory=dict)  # keys that must be written with this one

    def to(self, value: Any) -> Patch:
        """The patch that gives this setting a value."""
        return {} if value == self.value else {**self.along, self.key: value}


@dataclass(frozen=True)
class ClassList:
    """A dataset's class names."""

    setting: Setting
    names: tuple[str, ...] | None
    stock_default: bool = False  # nobody chose these names: they came with the dataset class
    bare_string: bool = False
    misplaced: Setting | None = None  # names written where the trainer does not read them
    misplaced_with: tuple[Setting, ...] = ()  # the dataset's other arguments on that wrapper
    misplaced_crashes: bool = False
    required: bool = False  # the dataset or its evaluator fails without names
    superset: tuple[str, ...] | None = None  # the dataset class accepts no other names
    palette: Setting | None = None
    palette_fits: bool = True
    things: tuple[str, ...] | None = None
    stuff: tuple[str, ...] | None = None

    @property
    def foreign(self) -> tuple[str, ...]:
        """The names that the dataset class refuses."""
        if self.superset is None or self.names is None:
            return ()
        return tuple(name for name in self.names if name not in self.superset)

    @property
    def broken(self) -> bool:
        """Whether the names in effect are not the ones that the user meant."""
        missing = self.required and not self.names
        return bool(self.bare_string or self.misplaced or self.foreign or missing)


NO_NAMES = ClassList(Setting('', None), None)  # only a number declares the classes


@dataclass(frozen=True)
class Step:
    """A pipeline step that changes a mask's size or paints a value into it.

    ``kind`` is 'fit' (inside long x short), 'short-edge', 'resize', 'scale', 'crop', 'pad',
    'pad-to-multiple', 'mask-only' (a scale), 'paint', 'custom' or 'unknown'.
    ``sizes`` are the (width, height) extremes.
    """

    kind: str
    sizes: tuple[tuple[float, float], ...] = ()
    fill: Setting | None = None


@dataclass(frozen=True)
class ValueMap:
    """What a loader does to a stored mask value, in this order."""

    uint8: bool = False
    table: Mapping[int, int] | None = None  # applied before the reduction
    reduce_zero: bool = False
    keeps_void: bool = True  # the reduction leaves the void value alone
    void: int = 255  # what the reduction turns 0 into
    label_map: Mapping[int, int] | None = None  # applied after the reduction


@dataclass(frozen=True)
class Listing:
    """A dataset's samples. ``images`` is as long as ``labels``, or empty."""

    images: Sequence[str] = ()
    labels: Sequence[str] = ()
    other_images: Sequence[str] = ()  # in the same folders, but no sample names them
    other_labels: Sequence[str] = ()
    partial: bool = False  # a subset is in use, so absence proves nothing about the encoding
    list_file: str | None = None
    list_faults: Sequence[tuple[int, str]] = ()  # line number and cause


@dataclass(frozen=True, eq=False)
class Source:
    """One dataset of one split, with its wrappers taken off."""

    key: str
    split: str
    kind: Setting  # the dataset class
    classes: ClassList
    listing: Listing | None = None  # None where no data is looked at
    places: tuple[Setting, ...] = ()  # the settings that say where the data lies
    failure: str | None = None  # why the trainer cannot build this dataset
    failure_patch: Patch = field(default_factory=dict)
    custom: tuple[str, ...] = ()  # the user's own code that sees the labels
    image_reader: str | None = None  # 'exif' or 'raw'; None where images are not plain files
    storage: Mapping[str, Any] | None = None  # MMEngine's backend_args
    own_names: bool = False  # evaluation may use other classes than training, as in tracking
    loads_labels: bool = True
    pipeline: Setting | None = None
    early_check: Setting | None = None  # a CheckLabelRange that stands before the loader
    ignores_bad: bool = False  # CheckLabelRange(on_error='ignore') follows the loader


@dataclass(frozen=True, eq=False)
class MaskSource(Source):
    values: ValueMap = ValueMap()
    decoder: str = 'pillow'
    decoder_setting: Setting | None = None
    pixel_limit: int | None = None
    reduce_zero: Setting | None = None
    reduce_zero_copies: tuple[Setting, ...] = ()  # the loader's own flag, which must agree
    remap: Setting | None = None  # the setting that brings a table or label_map with it
    remap_name: str = 'label_map'
    unseen_mapping: bool = False  # the dataset class is unknown, and may map the values
    without_remap: Patch = field(default_factory=dict)
    inert_ignore: Setting | None = None
    other_ignores: tuple[Setting, ...] = ()  # of transforms that only look at the void value
    steps: tuple[Step, ...] = ()
    sizes_must_match: bool = True
    image_folder: str | None = None
    label_folder: str | None = None
    label_folder_setting: Setting | None = None
    image_suffix: Setting | None = None
    label_suffix: Setting | None = None


@dataclass(frozen=True, eq=False)
class BoxSource(Source):
    format: str = 'coco'  # or 'panoptic', 'voc', 'darknet', 'ultralytics', 'loaded'
    file: str | None = None
    file_setting: Setting | None = None
    image_folder: str = ''
    loaded: Annotations | None = None  # what get_data_info gave, for the format 'loaded'
    drop_empty_images: bool = False
    min_image_size: Setting | None = None
    min_box_size: Setting | None = None
    indices: int | Sequence[int] | None = None
    with_masks: Setting | None = None
    without_masks: Setting | None = None  # the same flag, where it is off
    polygons_only: bool = False
    filters_boxes: bool = False  # the pipeline removes empty boxes
    keypoint_fields: int = 0
    semantic: MaskSource | None = None


@dataclass(frozen=True)
class Tied:
    """A value that must be ``classes * factor + offset``."""

    setting: Setting
    factor: int = 1
    offset: int = 0
    binding: bool = True  # False where the trainer never reads it

    def expected(self, classes: int) -> int:
        return classes * self.factor + self.offset


@dataclass(frozen=True)
class Loss:
    kind: Setting
    family: str  # 'softmax', 'sigmoid', 'dice', 'other', or the user's 'own'
    weights: Setting | None = None
    weight_count: int | None = None
    extra_weights: int = 0  # entries after the classes, for background or no-object
    spare_weights_ok: bool = False
    sigmoid: Setting | None = None
    weight_crash: str = ''  # with weights it fails 'on-ignored' pixels, or 'always'
    replacement: Patch = field(default_factory=dict)  # a loss without that defect


@dataclass(frozen=True)
class Head:
    """Anything in the model that has one output per class."""

    size: Setting
    target: str = 'pixels'  # or 'boxes', 'things', 'stuff'
    ignores: tuple[Setting, ...] = ()  # the head's own first, then those of its losses
    channels: Setting | None = None  # may be 1 for two classes
    tied: tuple[Tied, ...] = ()
    losses: tuple[Loss, ...] = ()
    refines: bool = False  # it takes the previous head's outputs, so their counts must agree

    @property
    def one_channel(self) -> bool:
        return self.channels is not None and (self.channels.value or self.size.value) == 1

    @property
    def capacity(self) -> int:
        """How many different labels it can be trained on."""
        return 2 if self.one_channel else int(self.size.value)


@dataclass(frozen=True)
class Evaluator:
    split: str
    kind: Setting
    ignore: Setting | None = None
    file: Setting | None = None  # a COCO file of its own
    source_key: str | None = None  # the one dataset that it scores
    sorts_categories: bool = False
    needs_info: bool = False
    storage: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class DeadVariable:
    """A top-level variable that nothing reads."""

    setting: Setting
    targets: tuple[Setting, ...]  # what it was evidently meant to set
    holds_check: bool = False


@dataclass(frozen=True)
class Mistyped:
    """A value of a kind that its reader cannot use."""

    setting: Setting
    wanted: str
    meant: Any = None


@dataclass(frozen=True)
class Setup:
    sources: tuple[Source, ...] = ()
    unused_sources: tuple[Source, ...] = ()  # not judged, but a complete fix changes them too
    heads: tuple[Head, ...] = ()
    evaluators: tuple[Evaluator, ...] = ()
    dead_variables: tuple[DeadVariable, ...] = ()
    untyped_heads: tuple[Setting, ...] = ()  # overrides that met no inherited head
    refused: tuple[Setting, ...] = ()  # label arguments that a stock loss fails on
    opaque_splits: tuple[str, ...] = ()  # only the user's own loss or metric reads their labels
    predicts_any_label: bool = False  # no score threshold hides an untrained class
    not_checked: tuple[str, ...] = ()
    mistyped: tuple[Mistyped, ...] = ()

    @property
    def masks(self) -> tuple[MaskSource, ...]:
        return tuple(source for source in self.sources if isinstance(source, MaskSource))

    @property
    def boxes(self) -> tuple[BoxSource, ...]:
        return tuple(source for source in self.sources if isinstance(source, BoxSource))

    @property
    def pixel_heads(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if head.target == 'pixels')

    @property
    def box_heads(self) -> tuple[Head, ...]:
        return tuple(head for head in self.heads if head.target in ('boxes', 'things'))
