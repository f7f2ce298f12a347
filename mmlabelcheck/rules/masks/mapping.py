"""reduce_zero_label and label_map against the ids that the masks really hold."""

from __future__ import annotations

from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.model.words import label_range, listed, share, spans
from mmlabelcheck.rules.masks.group import Group
from mmlabelcheck.rules.rule import Rule, proven, with_twins

CONFLICT = Rule(
    'reduce-zero-conflict',
    """LoadAnnotations and the dataset disagree about reduce_zero_label.
    Neither takes precedence: the first sample fails an assertion. The fix takes the value that
    fits the masks.""",
    hides=True,
)
DIFFERS = Rule(
    'reduce-zero-differs',
    """reduce_zero_label differs between datasets that have the same classes.
    One split's labels are then shifted by one against the other's, and the scores mean nothing.
    It is no fault where the masks show that each dataset needs its own setting.""",
    hides=True,
)
DROPS_CLASS = Rule(
    'reduce-zero-drops-class',
    """reduce_zero_label=True discards a real class and shifts the others.
    The flag is for masks in which 0 means unlabelled. If they already hold one value per class,
    the first class is ignored, every other one trains under its neighbour's name, and the last
    never trains.""",
)
MAP_DISCARDS = Rule(
    'label-map-discards',
    """The dataset class remaps ids that are already the final ones.
    A class for a public dataset translates that dataset's ids, so on your own masks it sends
    classes to the wrong label or to void. Use a dataset class without a map.""",
    hides=True,
)
BACKGROUND_NAMES = ('background', '_background_', '__background__', 'bg', '背景')


def by_flag(group: Group) -> list[Group]:
    parts = [
        [o for o in group.outcomes if o.source.mapping.values.reduce_zero == f]
        for f in (False, True)
    ]
    return [group.only(part) for part in parts if part]


def _misfit(parts: list[Group], **changes: bool) -> tuple[int, int]:
    fits = [part.fit(None, **changes) for part in parts if part.pixels]
    return sum(len(fit.bad) for fit in fits), sum(len(fit.empty) for fit in fits)


def flag_disagreement(group: Group) -> Finding | None:
    flags = [
        (s, f) for s in group.sources for f in s.mapping.reduce_zero_copies if s.mapping.reduce_zero
    ]
    clashing = [(s, f) for s, f in flags if bool(f.value) != s.mapping.values.reduce_zero]
    parts = by_flag(group)
    if not clashing and (len(parts) == 1 or not all(s.mapping.reduce_zero for s in group.sources)):
        return None
    written = [
        s.mapping.reduce_zero
        for s in group.sources
        if s.mapping.reduce_zero and not s.mapping.reduce_zero.default
    ]
    written += [flag for _, flag in clashing]
    intended = bool(written[0].value) if written else group.reduces
    best = min((intended, not intended), key=lambda flag: _misfit(parts, reduce_zero=flag))
    fix = Fix(f'set reduce_zero_label={best} everywhere', group.reduce_patch(best))
    held = group.pixels and f'The masks hold {spans(group.pixels)} ({group.coverage}).'
    if clashing:
        source, flag = clashing[0]
        return CONFLICT.found(
            ERROR,
            f'LoadAnnotations has reduce_zero_label={flag.value}, but the dataset has '
            f'{source.mapping.values.reduce_zero}, so the first sample fails',
            [source for source, _ in clashing],
            config=[setting for s, f in clashing for setting in (f, s.mapping.reduce_zero)],
            notes=[held or None],
            fixes=[fix],
        )
    current, uniform = _misfit(parts), _misfit(parts, reduce_zero=best)
    has_data = all(part.pixels for part in parts)
    if group.observed or (has_data and (current < uniform or current == (0, 0))):
        return None
    off, on = (listed(dict.fromkeys(s.split for s in part.sources)) for part in parts)
    certain = has_data and uniform < current and (group.complete or current[0] > 0)
    return DIFFERS.found(
        proven(certain),
        f'reduce_zero_label is True for {on} and False for {off}, which shifts their labels by one',
        group.sources,
        config=[source.mapping.reduce_zero for source in group.sources],
        notes=[held or None],
        fixes=[fix],
    )


def dropped_zero(group: Group) -> Finding | None:
    """For masks that are all in range."""
    if not group.reduces or 0 not in group.levels or group.size < 2:
        return None
    now, without = group.fit(), group.fit(reduce_zero=False)
    if without.bad or len(without.empty) >= len(now.empty):
        return None
    named_background = group.name(0).strip("'").lower() in BACKGROUND_NAMES
    if without.empty and not named_background:
        return None
    flags = [
        f for s in group.sources for f in (s.mapping.reduce_zero, *s.mapping.reduce_zero_copies)
    ]
    if without.exact:
        held = f'{label_range(group.size)}, one value for each of the {group.size} classes'
    else:
        held = f'{spans(group.levels)}, all of which fit without it'
    return DROPS_CLASS.found(
        proven(group.complete and without.exact),
        f'reduce_zero_label=True discards {group.name(0)} and shifts the other classes',
        group.sources,
        config=flags,
        count=group.holding([0]),
        table=group.table(),
        samples=group.samples([0])[:3],
        notes=[f'The masks already hold {held} ({group.coverage}).'],
        fixes=[Fix('keep 0 as a class', group.reduce_patch(False))],
    )


def needless_map(group: Group) -> Finding | None:
    source = group.first
    if not source.mapping.remap or group.observed:
        return None
    # A hard-wired reduction belongs to the map.
    plain = {} if source.mapping.reduce_zero else {'reduce_zero': False}
    now, without = group.fit(), group.fit(None, table=None, label_map=None, **plain)
    if without.bad or len(without.empty) >= len(now.empty):
        return None
    nothing_trains = len(now.empty) == group.size
    sources = with_twins(group.setup, group.sources, lambda s: (s.classes.names, s.mapping.values))
    lost = listed(map(group.name, now.empty), 5)
    return MAP_DISCARDS.found(
        ERROR if group.complete and (without.exact or nothing_trains) else WARNING,
        f'the {source.mapping.remap_name} of {source.mapping.remap.value} is for '
        "that dataset's ids, so these "
        f'masks never train {lost}',
        group.sources,
        config=[
            setting for s in group.sources for setting in (s.mapping.remap, *group.count_settings)
        ],
        count=group.file_count,
        table=group.table(),
        notes=[
            f'The masks already hold {spans(group.levels)} for {group.size} classes '
            f'({group.coverage}), so they need no {source.mapping.remap_name}.',
            f'With the map, {share(now.ignored, sum(group.pixels.values()))} of the pixels are '
            'ignored.',
            None
            if source.mapping.without_remap
            else 'Use a dataset class that leaves the ids alone.',
        ],
        fixes=[
            Fix(
                'read the masks with a dataset class that maps no ids',
                {key: value for s in sources for key, value in s.mapping.without_remap.items()},
            )
        ],
    )
