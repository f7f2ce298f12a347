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


_FORMATS = (
    _Unread(
        r'\.txt', rb'(?m)^(-?[\d.]+ ){8}[^\d\s]\S*( \d)?\s*$', "DOTA's rotated boxes", _ROTATED
    ),
    _Unread(r'\.xml', rb'<robndbox|<HRSC_Image>', 'rotated boxes', _ROTATED),
    _Unread(r'\.txt', rb'(?m)^[A-Za-z]\S*( -?[\d.]+){14}', "KITTI's labels", 'Export COCO or YOLO'),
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


def name_unread_format(folder: ExportFolder, by_content: bool = False) -> str | None:
    """``by_content`` leaves out the formats that are told only by their names."""
    for one in (one for one in _FORMATS if one.content or not by_content):
        named = (path for path in folder.files if re.search(f'{one.name}$', path, re.I))
        for path in islice(named, _LOOKED_AT):
            if re.search(one.content, peek_at_ends(path)):
                return f'{path} holds {one.what}, which is not read here. {one.way_out}'
    return None
