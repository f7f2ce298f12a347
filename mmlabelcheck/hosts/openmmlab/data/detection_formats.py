"""Which detection datasets read a format that we can read ourselves."""

from __future__ import annotations

from mmlabelcheck.core.box_formats import BoxFormat
from mmlabelcheck.formats.coco import COCO_BOXES, PANOPTIC_BOXES
from mmlabelcheck.formats.dota import DOTA_BOXES
from mmlabelcheck.formats.voc import VOC_BOXES
from mmlabelcheck.hosts.openmmlab.code.classes import definer, is_stock, overrides
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf

# By the class that defines each of load_data_list and parse_data_info.
_RAW_FORMATS = {
    ('CocoDataset', 'CocoDataset'): COCO_BOXES,
    ('CocoDataset', 'CocoPanopticDataset'): PANOPTIC_BOXES,
    ('XMLDataset', 'XMLDataset'): VOC_BOXES,
    ('DOTADataset', 'BaseDataset'): DOTA_BOXES,
    ('DOTADataset', 'BaseDetDataset'): DOTA_BOXES,
}


def raw_format(leaf: Leaf) -> BoxFormat | None:
    parsers = ('load_data_list', 'parse_data_info')
    owners = [definer(leaf.cls, method) for method in parsers]
    helpers = ('_parse_instance_info', 'get_data_info', 'full_init', 'COCOAPI')
    if not all(map(is_stock, owners)) or overrides(leaf.cls, *parsers, *helpers):
        return None
    raw = _RAW_FORMATS.get((owners[0].__name__, owners[1].__name__))
    return None if raw is DOTA_BOXES and not leaf.node.get('ann_file') else raw  # it has no labels
