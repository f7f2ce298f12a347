"""How the host finds the image and the mask of each sample."""

from __future__ import annotations

import os
import re
from typing import NamedTuple, Sequence

from mmlabelcheck.core.exports import Item, NewDataset
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.folders import files_under
from mmlabelcheck.init.output_folder import OutputFolder, common_folder


class Layout(NamedTuple):
    """The host finds a sample as folder, name and suffix."""

    dataset: NewDataset
    names: Sequence[str]

    @property
    def masks(self) -> list[str]:
        return [os.path.join(self.dataset.labels, n + self.dataset.mask_suffix) for n in self.names]


def find_layout(items: Sequence[Item]) -> Layout | None:
    folders = [common_folder(paths) for paths in zip(*((one.image, one.mask) for one in items))]
    pairs = [
        (os.path.relpath(item.image, folders[0]), os.path.relpath(item.mask, folders[1]))
        for item in items
    ]
    stems = [os.path.splitext(path)[0] for path in pairs[0]]
    name = os.path.commonprefix(stems)
    if name not in stems:
        name = re.sub(r'[_.\- ][^_.\- ]*$', '', name)
    suffixes = [path[len(name) :] for path in pairs[0]]
    names = [image[: len(image) - len(suffixes[0])] for image, _ in pairs]
    if pairs != [(name + suffixes[0], name + suffixes[1]) for name in names] or not all(names):
        return None
    return Layout(NewDataset(*folders, *suffixes), names)


def make_layout(split: Split, items: Sequence[Item], output: OutputFolder) -> Layout:
    """The images stay where they are. If their endings differ, those are a part of the name."""
    folder = common_folder([item.image for item in items])
    endings = {os.path.splitext(item.image)[1] for item in items}
    suffix = endings.pop() if len(endings) == 1 else ''
    paths = [os.path.relpath(item.image, folder) for item in items]
    masks = os.path.join(output.folder, 'masks', split)
    return Layout(
        NewDataset(folder, masks, suffix, '.png'), [p[: len(p) - len(suffix)] for p in paths]
    )


def make_dataset(split: Split, layout: Layout, output: OutputFolder) -> NewDataset:
    """With a list of its samples, unless the folder holds just those."""
    dataset = layout.dataset
    found = files_under(dataset.images, (dataset.image_suffix.lower(),))
    if len(found) == len(layout.names) and dataset.image_suffix:
        return dataset
    text = ''.join(f'{name}\n' for name in layout.names)
    return dataset._replace(
        sample_list=output.write(f'{split}.txt', text.encode('utf-8', 'surrogateescape'))
    )
