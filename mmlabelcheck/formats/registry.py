"""The file formats that can be read."""

from __future__ import annotations

from typing import Any

from mmlabelcheck.core.named import by_name
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.formats.checkpoint import CHECKPOINT_READER
from mmlabelcheck.formats.coco.reader import COCO_READER
from mmlabelcheck.formats.common.base import Reader
from mmlabelcheck.formats.dota import DOTA_READER
from mmlabelcheck.formats.images.header import IMAGE_READER
from mmlabelcheck.formats.images.pixels import PIXELS_READER
from mmlabelcheck.formats.images.presence import PRESENCE_READER
from mmlabelcheck.formats.masks.reader import MASK_READER
from mmlabelcheck.formats.masks.regions import REGIONS_READER
from mmlabelcheck.formats.voc import VOC_READER
from mmlabelcheck.formats.yolo import DARKNET_READER, ULTRALYTICS_READER

READERS: dict[str, Reader[Any]] = by_name(
    'readers',
    [
        MASK_READER,
        REGIONS_READER,
        IMAGE_READER,
        PIXELS_READER,
        PRESENCE_READER,
        CHECKPOINT_READER,
        COCO_READER,
        VOC_READER,
        DOTA_READER,
        DARKNET_READER,
        ULTRALYTICS_READER,
    ],
)


def reader_for(read_as: ReadAs) -> Reader[Any]:
    if read_as.reader not in READERS:
        raise LookupError(f'there is no reader named {read_as.reader!r} in {__name__}')
    return READERS[read_as.reader]
