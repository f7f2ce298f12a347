"""A seeded split that keeps near-duplicates together, and has each class on both sides."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from typing import Collection, Hashable, Sequence


def held_out(
    classes: Sequence[Collection[Hashable]], links: Sequence[tuple[int, int]], share: float
) -> set[int]:
    """The places of the val images. ``links`` are pairs that look alike, the closest first."""
    count = len(classes)
    wanted = min(max(1, round(share * count)), count - 1)
    groups = join_linked(count, links, most=count)
    if max(map(len, groups)) > count - wanted:  # one video, or a fixed camera, has to be cut
        groups = join_linked(count, links, most=max(1, min(wanted, count - wanted)))
    random.Random(0).shuffle(groups)
    held = [{label for at in group for label in classes[at]} for group in groups]
    in_train = Counter(label for labels in held for label in labels)
    val: set[int] = set()
    in_val: set[Hashable] = set()

    def take(place: int, room: float) -> bool:
        group, labels = groups[place], held[place]
        if group[0] in val or len(group) > room or any(in_train[label] < 2 for label in labels):
            return False
        val.update(group)
        in_val.update(labels)
        in_train.subtract(labels)
        return True

    holders = defaultdict(list)
    for place, labels in enumerate(held):
        for label in labels:
            holders[label].append(place)
    for label in sorted(holders, key=lambda label: (len(holders[label]), str(label))):
        by_size = sorted(holders[label], key=lambda place: len(groups[place]) > wanted - len(val))
        for place in by_size:
            if label in in_val or take(place, max(wanted, count / 2 - 0.5) - len(val)):
                break
    for place in range(len(groups)):
        take(place, wanted - len(val))
    return val or set(sorted(groups, key=len)[0])


def join_linked(count: int, links: Sequence[tuple[int, int]], most: int) -> list[list[int]]:
    """Return the groups of places that the links join. None has more than ``most``."""
    group_of = [[at] for at in range(count)]
    for one, other in links:
        large, small = sorted((group_of[one], group_of[other]), key=len, reverse=True)
        if large is not small and len(large) + len(small) <= most:
            large += small
            for at in small:
                group_of[at] = large
    return [group for at, group in enumerate(group_of) if group[0] == at]
