"""Give each image its split."""

from __future__ import annotations

from collections import Counter
from typing import Collection, Hashable, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Item
from mmlabelcheck.core.reading import AS_IMAGE, ReadAs
from mmlabelcheck.core.scan_results import ImageFile
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.contents import can_decode
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.export_folder import left_out
from mmlabelcheck.formats.record import name_within
from mmlabelcheck.labels.contents.copies import link_by_name
from mmlabelcheck.labels.contents.leaks import Image, alike_pairs
from mmlabelcheck.labels.contents.sequences import link_frames
from mmlabelcheck.labels.contents.splitting import held_out
from mmlabelcheck.scan.scanner import Scanner

_AS_THUMBNAIL = ReadAs('pixels', 'any color')
# Decoding is slow for a set of more pixels than this, whose images are this large on average.
_MOST_PIXELS, _LARGE_IMAGE = 2**30, 2**24


def are_very_large(images: Collection[ImageFile]) -> bool:
    pixels = sum(image.width * image.height for image in images)
    return pixels > max(_MOST_PIXELS, _LARGE_IMAGE * len(images))


class Splitter:
    """It adds what it does to ``notes``."""

    def __init__(self, export: str, val_share: float, scanner: Scanner, notes: list[str]) -> None:
        self._export, self._val_share = export, val_share
        self._scanner, self._notes = scanner, notes

    def assign(
        self,
        items: Sequence[Item],
        classes: Mapping[str, Collection[Hashable]],
        earlier: Mapping[str, Split],
    ) -> dict[str, Split]:
        """The keys are images. ``earlier`` has the splits that some of them have to keep."""
        given: dict[str, Split] = {item.image: item.split for item in items if item.split}
        has_split = {'train', 'val'} <= set(given.values())
        if not has_split:
            # Only a test split beside other images can be kept.
            is_all_test = Counter(given.values())['test'] == len(items)
            given = {image: s for image, s in given.items() if s == 'test' and not is_all_test}
        new = [item.image for item in items if item.image not in earlier]
        if earlier:
            if moved := [
                image for image in earlier if given.get(image, earlier[image]) != earlier[image]
            ]:
                self._notes.append(
                    f'the export moves {plural(len(moved), "image")} to another split; they keep '
                    'their old one, so that no training image is scored'
                )
            repeats = self._follow_repeats([item.image for item in items], earlier) if new else {}
            if repeats:
                images = plural(len(repeats), 'new image')
                self._notes.append(f'put {images} beside old ones like them')
            given.update(repeats)
        elif has_split:
            self._notes.append('kept the split of the export')
        splits = {**given, **earlier}
        pool = [image for image in new if image not in splits]
        if len(pool) < 2 and not has_split and not earlier:
            raise CannotRun('train and val need a labelled image each, and there is only one')
        val = self._hold_out(pool, classes, Counter(splits.values()))
        if not has_split and not earlier:
            self._notes.append(
                f'the export has no val split; put {len(val):,} of its {len(pool):,} images in val'
            )
        return {**splits, **{image: 'val' if image in val else 'train' for image in pool}}

    def assign_to_train(
        self, items: Sequence[Item], earlier: Mapping[str, Split]
    ) -> dict[str, Split]:
        """Put each new image into train. One that repeats a scored image gets no split."""
        images = [item.image for item in items]
        repeats = self._follow_repeats(images, earlier) if len(earlier) < len(images) else {}
        leaks = [image for image, split in repeats.items() if split != 'train']
        self._notes += left_out('new image', 'that would leak val or test into train', leaks)
        return {**dict.fromkeys(set(images) - set(leaks), 'train'), **earlier}

    def _hold_out(
        self,
        pool: Sequence[str],
        classes: Mapping[str, Collection[Hashable]],
        sizes: Counter[Split],
    ) -> set[str]:
        """So many that val has its share of all images again."""
        wanted = self._val_share * (sizes['train'] + sizes['val'] + len(pool)) - sizes['val']
        if len(pool) < 2 or (sizes['val'] and wanted < 0.5):
            return set()
        share = min(wanted / len(pool), max(self._val_share, 0.5))
        val = held_out([classes[image] for image in pool], self._link(pool), share)
        return {pool[place] for place in val}

    def _follow_repeats(
        self, images: Sequence[str], earlier: Mapping[str, Split]
    ) -> dict[str, Split]:
        """A new image that repeats an old one joins its split. The closest link counts first."""
        links = self._link(images)
        splits = {at: earlier[image] for at, image in enumerate(images) if image in earlier}
        known = -1
        while known < len(splits):  # A later round reaches the repeats of repeats.
            known = len(splits)
            for one, other in [*links, *reversed(links)]:
                if (one in splits) != (other in splits):
                    splits[one] = splits[other] = splits.get(one) or splits[other]
        return {images[at]: split for at, split in splits.items() if images[at] not in earlier}

    def _link(self, images: Sequence[str]) -> list[tuple[int, int]]:
        """The places of the pairs that belong in one split."""
        self._scanner.scan(Job(AS_IMAGE, path) for path in images)
        headers = self._scanner.snapshot().images
        copies: dict[object, int] = {}
        names = [name_within(self._export, image) for image in images]
        links = link_by_name(images)
        links += [
            (copies.setdefault(headers[path].fingerprint or path, at), at)
            for at, path in enumerate(images)
        ]
        why = '' if can_decode() else 'OpenCV is not installed'
        if are_very_large([headers[path] for path in images]):
            why = 'the images are very large'
        if why:
            note = f'{why}, so only exact copies and related names were kept in one split'
            self._notes += [note] if note not in self._notes else []
            return links + link_frames(names, {})
        self._scanner.scan(Job(_AS_THUMBNAIL, path) for path in images)
        read = self._scanner.snapshot().of(_AS_THUMBNAIL)
        small = [Image('', p, read[p].thumbnail, lambda: None) for p in images if read[p].thumbnail]
        place = {path: at for at, path in enumerate(images)}
        links += [(place[one], place[other]) for one, other in alike_pairs(small)]
        return links + link_frames(names, {names[place[one.path]]: one.thumbnail for one in small})
