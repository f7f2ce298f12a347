"""The file formats that can be read."""

from __future__ import annotations

from typing import Any

from mmlabelcheck.model.named import by_name
from mmlabelcheck.model.reading import ReadAs
from mmlabelcheck.scan.readers.base import Reader
from mmlabelcheck.scan.readers.checkpoint import CHECKPOINT_READER
from mmlabelcheck.scan.readers.coco import COCO_READER
from mmlabelcheck.scan.readers.dota import DOTA_READER
from mmlabelcheck.scan.readers.images import IMAGE_READER
from mmlabelcheck.scan.readers.masks import MASK_READER
from mmlabelcheck.scan.readers.pixels import PIXELS_READER
from mmlabelcheck.scan.readers.presence import PRESENCE_READER
from mmlabelcheck.scan.readers.regions import REGIONS_READER
from mmlabelcheck.scan.readers.voc import VOC_READER
from mmlabelcheck.scan.readers.yolo import DARKNET_READER, ULTRALYTICS_READER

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
