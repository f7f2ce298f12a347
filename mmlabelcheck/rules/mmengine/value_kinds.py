"""Settings whose value is of the wrong kind."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, Fix
from mmlabelcheck.core.setup import Mistyped
from mmlabelcheck.core.words import brief
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

WRONG_KIND_OF_VALUE = Rule(
    'wrong-kind-of-value',
    """A setting about labels has a value of a kind that its class cannot use.
    Examples are a list as ann_file or ignore_index, a string as data_prefix, and bare class names
    as metainfo. The dataset or head that holds it is not checked further.""",
    example="ann_file=['a.json', 'b.json']",
    repair='Give one value of the right kind; here, use a ConcatDataset.',
    blocks_checks=True,
)
_ADVICE = {
    'ann_file': 'To train on several files, give each a dataset of its own in a ConcatDataset.',
    'ignore_index': 'To ignore several values, map them to one with `mmlabelcheck convert --map`.',
}


@check("the kinds of the config's values", emits=[WRONG_KIND_OF_VALUE])
def check_value_kinds(evidence: Evidence) -> Results:
    by_name: dict[str, list[Mistyped]] = {}
    for wrong in evidence.setup.mistyped:
        by_name.setdefault(wrong.setting.name, []).append(wrong)
    for name, group in by_name.items():
        first = group[0].setting
        several = isinstance(first.value, (list, tuple)) and len(first.value) > 1
        patch = {wrong.setting.key: wrong.meant for wrong in group if wrong.meant is not None}
        yield WRONG_KIND_OF_VALUE.found(
            ERROR,
            f'{first.key} is {brief(first.value)}, but it has to be {group[0].wanted}',
            config=[wrong.setting for wrong in group],
            notes=[_ADVICE.get(name) if several else None],
            fixes=[Fix('put the names under classes', patch)],
        )
