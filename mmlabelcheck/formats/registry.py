"""The file formats that can be read."""

from __future__ import annotations

from typing import Any

from mmlabelcheck.core.named import index_by_name
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.formats.box_table import BOX_TABLE
from mmlabelcheck.formats.checkpoint import CHECKPOINT
from mmlabelcheck.formats.checksum import CHECKSUM
from mmlabelcheck.formats.coco import COCO
from mmlabelcheck.formats.common.base import Format, Reader
from mmlabelcheck.formats.cvat import CVAT
from mmlabelcheck.formats.dota import DOTA
from mmlabelcheck.formats.images.header import IMAGE_READER
from mmlabelcheck.formats.images.pixels import PIXELS_READER
from mmlabelcheck.formats.images.presence import PRESENCE_READER
from mmlabelcheck.formats.label_studio import LABEL_STUDIO
from mmlabelcheck.formats.labelme import LABELME
from mmlabelcheck.formats.mask_table import MASK_TABLE
from mmlabelcheck.formats.masks.export import read_export
from mmlabelcheck.formats.masks.reader import MASK_READER
from mmlabelcheck.formats.masks.regions import REGIONS_READER
from mmlabelcheck.formats.supervisely import SUPERVISELY
from mmlabelcheck.formats.via import VIA
from mmlabelcheck.formats.voc import VOC
from mmlabelcheck.formats.yolo import YOLO

# These two are made here, because the other formats import their parts.
IMAGES = Format('images', readers=[IMAGE_READER, PIXELS_READER, PRESENCE_READER])
MASKS = Format('masks', readers=[MASK_READER, REGIONS_READER], read_export=read_export)

# Where a folder holds labels in several formats, the first one here that suits the task is
# used, unless a later one covers more images.
FORMATS = [
    COCO,
    CVAT,
    LABEL_STUDIO,
    VIA,
    SUPERVISELY,
    LABELME,
    VOC,
    YOLO,
    DOTA,
    MASKS,
    BOX_TABLE,
    MASK_TABLE,
    IMAGES,
    CHECKPOINT,
    CHECKSUM,
]
READERS = index_by_name('readers', (reader for one in FORMATS for reader in one.readers))


def reader_for(read_as: ReadAs) -> Reader[Any]:
    if read_as.reader not in READERS:
        raise LookupError(f'there is no reader named {read_as.reader!r} in {__name__}')
    return READERS[read_as.reader]
