"""Formats that we recognise and do not read, each with the way out."""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple

from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.text import peek_at_ends

_LOOKED_AT = 20  # So many files of each ending are opened.
_ROTATED = 'They need MMRotate, whose configs `check` reads. For upright boxes, export COCO'


class _Unread(NamedTuple):
    """A kind of file."""

    name: str  # It is a pattern for the end of the file's name.
    content: bytes  # This pattern occurs near one of the file's ends.
    what: str
    way_out: str
    looks_like: str = ''  # The reader of this format takes it for a damaged file of its own.


_FORMATS = (
    _Unread(
        r'\.txt',
        rb'(?m)^(-?[\d.]+ ){8}[^\d\s]\S*( \d)?\s*$',
        "DOTA's rotated boxes",
        _ROTATED,
        'YOLO',
    ),
    _Unread(r'\.xml', rb'<robndbox|<HRSC_Image>', 'rotated boxes', _ROTATED, 'Pascal VOC'),
    _Unread(r'\.xml', rb'<pt>', "the XML of MIT's LabelMe", 'Export COCO', 'Pascal VOC'),
    _Unread(
        r'\.txt',
        rb'(?m)^[A-Za-z]\S*( -?[\d.]+){14}',
        "KITTI's labels",
        'Export COCO or YOLO',
        'YOLO',
    ),
    _Unread(r'\.csv', rb'region_shape_attributes', "VIA's CSV", 'Export JSON in VIA'),
    _Unread(r'\.json', rb'"vid_list"', 'a project of VIA 3', 'Convert it to COCO first'),
    _Unread(r'\.json', rb'"coordinates"\s*:\s*\{', "Create ML's labels", 'Export COCO'),
    _Unread(r'\.json', rb'"segments_info"', 'panoptic labels', 'Write that config by hand'),
    _Unread(r'\.(geo)?json', rb'"FeatureCollection"', 'GeoJSON', 'Paint it into PNG masks first'),
    _Unread(r'-tag-.*\.(png|npy)', b'', 'a brush mask of Label Studio', 'Export JSON there'),
    _Unread(r'\.(tf)?records?', b'', 'a TFRecord', 'Export COCO'),
    _Unread(r'\.(nii(\.gz)?|dcm|nrrd|mha)', b'', 'a medical scan', 'Save its slices as PNG first'),
    _Unread(r'\.(mat|np[yz]|h5)', b'', 'an array', 'Save the labels as PNG masks first'),
    _Unread(r'\.(rar|7z|tar|tgz|tar\.gz|zip)', b'', 'an archive', 'Unpack it first'),
)


def name_unread_format(folder: ExportFolder, taken_for: str | None = None) -> str | None:
    """With ``taken_for``, look only for those that the reader of that format fails on."""
    for one in (one for one in _FORMATS if taken_for in (None, one.looks_like)):
        named = (path for path in folder.files if re.search(f'{one.name}$', path, re.I))
        for path in islice(named, _LOOKED_AT):
            if re.search(one.content, peek_at_ends(path)):
                return f'{path} holds {one.what}, which is not read here. {one.way_out}'
    return None
