"""The datasets that a config declares."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Iterable, Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.annotations import Annotations, Id
from mmlabelcheck.core.box_formats import ALREADY_LOADED, BoxFormat
from mmlabelcheck.core.classes import ClassList
from mmlabelcheck.core.pipeline import Pipeline
from mmlabelcheck.core.reading import Decoder, ImageReader, ReadAs, Storage
from mmlabelcheck.core.setting import Patch, Setting

Split = Literal['train', 'val', 'test', 'files']  # 'files' is a folder that has no config
SPLITS: tuple[Split, ...] = ('train', 'val', 'test')


@dataclass(frozen=True)
class Listing:
    """A dataset's samples. ``images`` is as long as ``labels``, or empty."""

    images: Sequence[str] = ()
    labels: Sequence[str] = ()
    second_images: Sequence[str] = ()  # of samples that have several, as in change detection
    # The masks that samples name beside their main one, by the field that names them.
    further_labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    other_images: Sequence[str] = ()  # in the same folders, but no sample names them
    other_labels: Sequence[str] = ()
    partial: bool = False  # a subset is in use, so absence proves nothing about the encoding
    left_out: int = 0  # samples outside that subset, as far as is known
    unnamed: int = 0  # samples of a dataset class that does not say which files they are
    positions: Sequence[int] = ()  # in the dataset, where only a sample of it is listed
    unlisted: int = 0  # then: the number of the others
    list_file: str | None = None
    list_faults: Sequence[tuple[int, str]] = ()  # line number and cause
    skips_bad_lines: bool = False  # the trainer passes over them, and does not fail

    @cached_property
    def image_of_label(self) -> Mapping[str, str]:
        return dict(zip(self.labels, self.images))

    def position(self, place: int) -> int:
        """In the dataset, of what is listed at this place."""
        return self.positions[place] if self.positions else place


@dataclass(frozen=True)
class BuildFailure:
    """Why the trainer cannot build a dataset."""

    cause: str
    hint: str | None = None
    key: str | None = None  # of the wrapper that fails, if it is not the dataset itself
    settings: tuple[Setting, ...] = ()  # those at fault, where they are known
    of_arguments: bool = False  # it fails whatever data there is
    unless: str | None = None  # the user's own wrapper, which may complete the dataset's config
    patch: Patch = field(default_factory=dict)  # a repair, where one is harmless
    repair: str = ''  # what that patch does
    moved: tuple[str, str] | None = None  # a path that is missing, and a similar one that exists


@dataclass(frozen=True)
class ImageLoading:
    """How a stock loader fetches and decodes the images."""

    storage: Storage = None
    backend: Setting | None = None  # None where there is no such loader
    colour_type: Setting | None = None


class ExportedNames(NamedTuple):
    """The list of classes that a labelling tool wrote beside the labels."""

    path: str
    names: Sequence[str]


class LabelPlace(NamedTuple):
    """Labels that lie in or beside a folder."""

    format: str  # its name
    path: str


@dataclass(frozen=True, eq=False)
class Source:
    """One dataset of one split, with its wrappers taken off."""

    key: str
    split: Split
    kind: Setting  # the dataset class
    classes: ClassList
    listing: Listing | None = None  # None where no data is looked at
    places: tuple[Setting, ...] = ()  # the settings that say where the data lies
    failure: BuildFailure | None = None
    pipeline: Pipeline = Pipeline()
    image_reader: ImageReader | None = None  # None where images are not plain files
    storage: Storage = None  # of the labels
    image_loading: ImageLoading = ImageLoading()
    repeats: int = 1  # how often its wrappers show each sample in an epoch
    sample_list: Setting | None = None  # the setting that takes a file with its images' names
    exported: ExportedNames | None = None
    labels_nearby: tuple[LabelPlace, ...] = ()  # in case its own are missing, or are photos

    def read_pixels_as(self, extra: str = '') -> ReadAs | None:
        """``extra`` is 'detail', or the decoder of a mask that is read with each image."""
        backend, colour_type = self.image_loading.backend, self.image_loading.colour_type
        if backend and colour_type:
            return ReadAs('pixels', f'{backend.value} {colour_type.value} {extra}'.strip())
        if not self.image_reader or is_semantic_map(self):
            return None
        flag = 'color' if self.image_reader == 'exif' else 'color_ignore_orientation'
        return ReadAs('pixels', f'any {flag} {extra}'.strip())


@dataclass(frozen=True)
class MaskDecoding:
    """How a loader turns a mask file into an array."""

    decoder: Decoder = 'pillow'
    setting: Setting | None = None
    pixel_limit: int | None = None

    @property
    def expands_palettes(self) -> bool:
        """Whether it gives a palette file's colours, or their brightness, and not its ids."""
        return self.decoder in ('cv2', 'cv2-grey')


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
class MaskMapping:
    """A ValueMap, with the settings that it comes from."""

    values: ValueMap = ValueMap()
    reduce_zero: Setting | None = None
    reduce_zero_copies: tuple[Setting, ...] = ()  # the loader's own flag, which must agree
    reduce_zero_inherited: bool = False  # it was set for other data, with other classes
    remap: Setting | None = None  # the setting that brings a table or label_map with it
    remap_name: str = 'label_map'  # what the trainer calls that table
    without_remap: Patch = field(default_factory=dict)
    unused_label_map: Mapping[int, int] | None = None  # the dataset has it, and no sample does
    unseen: bool = False  # the dataset class is unknown, and may map the values
    switches: tuple[Setting, ...] = ()  # the arguments that each sample carries to the loader


@dataclass(frozen=True)
class FileSet:
    """The files under a folder that have one suffix."""

    folder: str | None = None
    folder_setting: Setting | None = None
    suffix: Setting | None = None


@dataclass(frozen=True, eq=False)
class MaskSource(Source):
    """A dataset with one mask for each image."""

    images: FileSet = FileSet()
    masks: FileSet = FileSet()
    decoding: MaskDecoding = MaskDecoding()
    mapping: MaskMapping = MaskMapping()
    ignore: Setting | None = None  # the dataset's own ignore_index, which nothing uses
    is_semantic_map: bool = False  # of a detector, whose BoxSource stands for the images
    resizes_both: bool = False  # the loader gives an image and its mask one size
    needs_one_size: Setting | None = None  # of all images, for want of this setting

    @property
    def read_as(self) -> ReadAs:
        return ReadAs('mask', self.decoding.decoder)

    @property
    def read_as_regions(self) -> ReadAs:
        return ReadAs('regions', self.decoding.decoder)


@dataclass(frozen=True)
class AnnotationFiles:
    """Where a detection dataset's annotations are."""

    file: str | None = None  # the document, or the list of samples
    setting: Setting | None = None
    image_folder: str = ''  # what the names of images start from
    has_config: bool = True  # Without one, the place of the images and the model are unknown.
    reader_option: str = ''
    loaded: Annotations | None = None  # for an export, or a format that is kept in memory
    # By category id, as a subclass of CocoDataset with its own reading has matched them.
    matched_labels: Mapping[Id, int] | None = None


@dataclass(frozen=True)
class BoxFilters:
    """The settings by which a detection dataset leaves out images and boxes."""

    drop_empty_images: Setting | None = None  # None where it is off
    min_image_size: Setting | None = None
    min_box_size: Setting | None = None
    indices: Setting | None = None  # a count, or a list


@dataclass(frozen=True)
class InstanceMasks:
    """Whether and how a loader reads each annotation's mask."""

    flag: Setting
    polygons_only: bool = False


@dataclass(frozen=True, eq=False)
class BoxSource(Source):
    """A detection dataset."""

    format: BoxFormat = ALREADY_LOADED
    annotations: AnnotationFiles = AnnotationFiles()
    filters: BoxFilters = BoxFilters()
    instance_masks: InstanceMasks | None = None  # None where the format has none
    semantic: MaskSource | None = None
    taken_for: str | None = None  # the public dataset that its class takes it for

    @property
    def read_as(self) -> ReadAs:
        return ReadAs(self.format.reader, self.annotations.reader_option)

    @property
    def loads_instance_masks(self) -> bool:
        return bool(self.instance_masks and self.instance_masks.flag.value)


def is_semantic_map(source: Source) -> bool:
    return isinstance(source, MaskSource) and source.is_semantic_map


def splits_of(sources: Iterable[Source]) -> tuple[Split, ...]:
    return tuple(dict.fromkeys(source.split for source in sources))


def repeats_val(source: Source, others: Iterable[Source]) -> bool:
    """Whether this is a test dataset that reads the files of a val dataset."""
    places = [place.value for place in source.places]
    return source.split == 'test' and any(
        other.split == 'val' and [place.value for place in other.places] == places
        for other in others
    )
