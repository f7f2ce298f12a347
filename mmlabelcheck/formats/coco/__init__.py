"""COCO: one JSON file for all images of a split."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, Fate, KeptIn, LabelledBy
from mmlabelcheck.formats.coco.export import read_export
from mmlabelcheck.formats.coco.reader import COCO_READER
from mmlabelcheck.formats.common.base import Format

COCO = Format('COCO', readers=[COCO_READER], read_export=read_export)

_COCO_DROPS = (Fate.NO_AREA, Fate.UNDER_ONE_PIXEL, Fate.NO_SUCH_CATEGORY, Fate.CLASS_NOT_LISTED)
COCO_BOXES = BoxFormat(
    reader='coco',
    kept_in=KeptIn.DOCUMENT,
    layout=BoxLayout.XYWH,
    labelled_by=LabelledBy.FILE_ORDER,
    drops=(Fate.NO_SUCH_IMAGE, Fate.MARKED_IGNORE, Fate.NO_OVERLAP, *_COCO_DROPS),
    convertible=True,
)
PANOPTIC_BOXES = replace(
    COCO_BOXES, drops=(Fate.NO_SUCH_IMAGE, *_COCO_DROPS, Fate.STUFF), convertible=False
)
