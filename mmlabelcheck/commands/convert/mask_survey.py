"""Look at every mask before any is written, and refuse a recipe that would lose a class."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from typing import Collection, Mapping, Sequence

from mmlabelcheck.commands.convert.mask_keys import keys_of
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import MaskRecipe, Stored, indices_are_arbitrary, make_rgb, spelled
from mmlabelcheck.core.regions import NOISE, Levels, Regions, distance
from mmlabelcheck.core.words import agreeing, listed, plural, share
from mmlabelcheck.formats.common.limits import memory_for, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_failure
from mmlabelcheck.formats.masks.regions import regions_of
from mmlabelcheck.formats.masks.stored import read_stored
from mmlabelcheck.labels.encodings.judge import Weights
from mmlabelcheck.scan.scanner import Progress
from mmlabelcheck.scan.workers import run_batches

_HOW_TO_MERGE = 'To merge them on purpose, give both the same id in --map.'


class OnlyAlphaDiffers(CannotRun):
    """Two colours of a mask would be merged, unless the alpha channel is taken as the label."""


class Survey:
    """What some masks hold, in the terms of a recipe."""

    def __init__(
        self, paths: Sequence[str], recipe: MaskRecipe, workers: int, progress: Progress
    ) -> None:
        self.paths, self.recipe = paths, recipe
        self.pixels: Counter[Stored] = Counter()
        self.areas: dict[str, int] = {}  # by path
        self.first_holder: dict[Stored, str] = {}
        self._files: Counter[Stored] = Counter()
        self._shapes = Levels()
        self.noisy = False
        self.all_plain = True  # one channel, without lossy compression
        self.held: dict[str, dict[Stored, int]] = {}  # the pixels by path, without the noise
        self._varied = False  # some mask has more than one value
        self._photos: list[str] = []
        self._unreadable: list[str] = []
        self._clashes: list[CannotRun] = []
        self.entries: set[tuple[Stored, Stored]] = set()  # index and colour, where indices count
        self._lock = threading.Lock()
        self._read(workers, progress)

    @property
    def area(self) -> int:
        return sum(self.areas.values())

    @property
    def weights(self) -> Weights:
        return Weights(self.pixels, self._files, len(self.paths), self._shapes)

    def describe_strays(self, strays: Collection[Stored]) -> str:
        """Return a sentence that names these values with their files."""
        wanted = set(strays)
        files = {path for path, held in self.held.items() if not wanted.isdisjoint(held)}
        files |= {self.first_holder[value] for value in wanted}
        values = sorted(wanted, key=lambda value: -self.pixels[value])
        return (
            f'{plural(sum(self.pixels[value] for value in wanted), "stray pixel")} with '
            f'{listed(map(spelled, values), 6)} lie in {listed(sorted(files), 6)}'
        )

    def _read(self, workers: int, progress: Progress) -> None:
        done: list[str] = []

        def work(path: str, stop: threading.Event) -> None:
            self._add(path)
            done.append(path)

        with own_pixel_limit():
            run_batches(self.paths, work, workers, lambda: progress(len(done), len(self.paths)))
        if broken := sorted(self._unreadable):
            raise CannotRun(f'{plural(len(broken), "file")} cannot be read: {listed(broken, 5)}')
        if photos := sorted(self._photos):
            raise CannotRun(
                f'{plural(len(photos), "file")} {agreeing(len(photos), "is a photo", "are photos")}'
                f', not masks: {listed(photos, 3)}. Give the mask folder, or a --suffix.'
            )
        if self._clashes:
            raise min(self._clashes, key=str)

    def _add(self, path: str) -> None:
        try:
            mask = read_stored(path)
            with memory_for(mask.array.shape[0] * mask.array.shape[1]):
                stored = regions_of(mask.array, mask.lossy)
        except Exception as error:  # decoders raise all kinds
            self._unreadable.append(f'{path} ({read_failure(error, path)})')
            return
        keys = keys_of(mask, stored.extents, self.recipe)
        keyed = stored.keyed(keys.__getitem__)
        has_strays = any(key not in self.recipe.known for key in keyed.extents)
        if keyed.is_photo and (has_strays or self.recipe.preset == 'dense'):
            self._photos.append(path)
        elif clash := _find_clash(path, stored, keys, self.recipe):
            self._clashes.append(clash)
        with self._lock:
            if mask.palette and all(key == value for value, key in keys.items()):
                self.entries.update((index, mask.palette[index]) for index in keys)
            self.areas[path] = keyed.area
            self._shapes.add(keyed)
            self._files.update(keyed.extents.keys())
            self.noisy |= keyed.is_noisy
            self.all_plain &= mask.array.ndim == 2 and not mask.lossy
            solid = (key for key, one in keyed.extents.items() if one.flat or not keyed.is_noisy)
            self.held[path] = {key: keyed.extents[key].pixels for key in solid}
            self._varied |= len(stored.extents) > 1
            for key, extent in keyed.extents.items():
                self.pixels[key] += extent.pixels
                self.first_holder[key] = min(path, self.first_holder.get(key, path))

    def refuse_losses(self, recipe: MaskRecipe) -> None:
        """``recipe`` has its final mapping."""
        strays = [key for key, _ in self.pixels.most_common() if key not in recipe.known]
        if strays and not recipe.stray:
            raise unmapped(strays, self.first_holder)
        if recipe.preset == 'cityscapes':
            self._refuse_train_ids(recipe)
        if self.entries and indices_are_arbitrary(self.entries) and self.recipe.mapping is None:
            raise CannotRun(
                'the masks have palettes of their own, so one index stands for several colours. '
                "Give the colours in --map, as '#ff0000=1', or else the indices."
            )
        levels = self.weights.find_levels() if strays else []
        if recipe.stray == 'nearest':
            self._refuse_merges(levels, recipe)
        elif recipe.stray == 'ignore':
            self._refuse_near_misses(levels, recipe)
        if self._varied and (strays or len(self.pixels) == 1):
            self._refuse_blank_masks(strays, recipe)

    def _refuse_train_ids(self, recipe: MaskRecipe) -> None:
        erased = sum(
            n for key, n in self.pixels.items() if recipe.id_of(key) == recipe.ignore_index
        )
        if set(self.pixels) <= {*range(19), 255} and (255 in self.pixels or 2 * erased > self.area):
            raise CannotRun(
                'the masks seem to hold train ids already (none is within 19..33), and '
                f'--cityscapes would make {share(erased, self.area)} of their pixels void'
            )

    def _refuse_merges(self, levels: Sequence[Stored], recipe: MaskRecipe) -> None:
        by_id: dict[int | None, list[Stored]] = defaultdict(list)
        for level in levels:
            by_id[recipe.id_of(level)].append(level)
        for label, alike in by_id.items():
            strays = [level for level in alike if level not in recipe.known]
            if strays and len(alike) > 1:
                other = next(level for level in alike if level != strays[0])
                raise CannotRun(
                    f'{self._place(strays[0])} is no damaged edge, but a region of its own. '
                    f'--stray nearest would merge it with {spelled(other)}, as the id {label}. '
                    f'Give it an id in --map. {_HOW_TO_MERGE}'
                )

    def _refuse_near_misses(self, levels: Sequence[Stored], recipe: MaskRecipe) -> None:
        unused = [key for key in recipe.mapping or () if key not in self.pixels]
        for level in (level for level in levels if level not in recipe.known):
            for key in unused:
                # Neighbouring ids are different classes, not one class with a slip.
                if distance(level, key) <= NOISE and max(make_rgb(key)) > 2 * NOISE:
                    raise CannotRun(
                        f'{spelled(key)} is in no mask, but {self._place(level)} is, and --stray '
                        'ignore would erase it. Give it an id in --map.'
                    )

    def _refuse_blank_masks(self, strays: Sequence[Stored], recipe: MaskRecipe) -> None:
        ids = {recipe.id_of(key) for key in self.pixels}
        lost = sum(self.pixels[key] for key in strays)
        if recipe.stray == 'ignore' and lost * 2000 >= self.area:  # more than an accident
            kept = {recipe.known[key] for key in self.pixels if key in recipe.known}
            ids = {label for label in kept if label != recipe.ignore_index}
        if len(ids) < 2:
            cause = f': {self._place(strays[0])} has no id in the mapping' if strays else ''
            raise CannotRun(f'at most one class would be left{cause}. {_HOW_TO_MERGE}')

    def _place(self, key: Stored) -> str:
        return f'{spelled(key)} in {self.first_holder[key]}'


def _find_clash(
    path: str, stored: Regions, keys: Mapping[Stored, Stored], recipe: MaskRecipe
) -> CannotRun | None:
    """Return the error for two values of one file that the recipe cannot tell apart."""
    if len(set(keys.values())) == len(keys) or (recipe.alpha and stored.is_noisy):
        return None
    classes = Levels([stored]).found() if recipe.stray and stored.is_noisy else list(keys)
    seen: dict[Stored, Stored] = {}
    for value in classes:
        other = seen.setdefault(keys[value], value)
        if other == value:
            continue
        both = f'{spelled(other)} and {spelled(value)} would be merged'
        if not isinstance(value, tuple):
            why = 'they have one colour. Map indices, not colours.'
            return CannotRun(f'in {path}, the indices {both}, since {why}')
        if recipe.alpha:
            why = 'they have one alpha. Without --alpha, the colours count.'
            return CannotRun(f'in {path}, {both}, since {why}')
        return OnlyAlphaDiffers(
            f'in {path}, {both}, since only their alpha differs. Use --alpha if that is the label, '
            'or give each an id in --map, as #rrggbbaa.'
        )
    return None


def unmapped(keys: Sequence[Stored], first_holder: Mapping[Stored, str]) -> CannotRun:
    examples = listed((f'{spelled(key)} in {first_holder[key]}' for key in keys), 5)
    noun = 'colour' if isinstance(keys[0], tuple) else 'value'
    return CannotRun(
        f'{plural(len(keys), noun)} without an id: {examples}. '
        'Extend --map, or say where strays go with --stray nearest or --stray ignore.'
    )
