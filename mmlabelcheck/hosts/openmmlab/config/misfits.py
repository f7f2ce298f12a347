"""Hold each dict of a config against its constructor. No code of the user's runs for this."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.likeness import list_alike
from mmlabelcheck.core.misfits import Cure, Misfit
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.words import alternatives, listed
from mmlabelcheck.hosts.openmmlab.code.mentions import list_texts
from mmlabelcheck.hosts.openmmlab.config import meant
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.parts import Part

_MERGING = (
    'A dict merges only with an inherited one at the same place, and a list replaces the '
    'inherited list whole.'
)
_WRAPPER_STAYS = (
    'The base config has a wrapper such as RepeatDataset here, whose keys stay. Add _delete_=True '
    'to replace it, or put your values into its dataset.'
)


def find_misfits(root: Node, parts: Iterable[Part], only_certain: bool) -> list[Misfit]:
    """An argument that is missing because it is misspelt or misplaced is one misfit, not two."""
    every = list(parts)
    found = [one for part in every for one in _hold(root, part, every, only_certain)]
    moved = [one.cures[0] for one in found if one.kind == 'unknown-argument' and one.cures]
    supplied = {key for cure in moved for key in cure.patch}
    return [m for m in found if m.kind != 'missing-argument' or m.setting.key not in supplied]


def _hold(root: Node, part: Part, parts: list[Part], only_certain: bool) -> Iterator[Misfit]:
    node = part.node

    def is_wanted(name: str) -> bool:
        return not only_certain or _is_certain(part, name)

    if not part.name and not node['type']:
        if is_wanted('type'):
            yield _lacks_a_type(part)
        return
    if part.cls is None:
        if is_wanted(part.name) and (misfit := _has_unknown_type(root, part)):
            yield misfit
        return
    names, required, takes_any = part.signature
    for name in [] if takes_any else node.arguments():
        if name not in names and name not in (part.supplied or ()) and is_wanted(name):
            yield _has_unknown_argument(part, name, parts)
    for name in required:
        if name not in node.value and is_wanted(name):
            yield _lacks_an_argument(root, part, name)


def _is_certain(part: Part, name: str) -> bool:
    """A class that holds this dict, and spells the name, may add that key or take it out."""
    if not part.is_always_built or part.is_built_by_own_code:
        return False
    if part.registry not in ('MODELS', 'TASK_UTILS') or part.holder is None:
        return True
    return name not in list_texts(part.holder.cls, with_keywords=name not in part.node.value)


def _lacks_a_type(part: Part) -> Misfit:
    node = part.node
    misspelt = list_alike('type', map(str, node.value))
    cures = [meant.move(node[name], node['type'], f'{name} is misspelt.') for name in misspelt]
    cures += [
        Cure({node['type'].key: name}, summary=f'give it the type {name}')
        for name in meant.list_fitting_types(part)
    ]
    problem = f'{node.key} has no type, so it cannot be built'
    advice = cures[0].why if misspelt else _MERGING
    return Misfit('missing-argument', problem, node.setting('type'), cures, advice)


def _has_unknown_type(root: Node, part: Part) -> Misfit | None:
    """Return None for a name that the user's script may register."""
    setting = part.node.setting('type')
    problem = f'the type {setting.value!r} is not registered'
    if not isinstance(setting.value, str):
        return Misfit('unknown-type', f'{setting.key} has to be the name of a class', setting)
    if not setting.value:
        return _lacks_a_type(part)._replace(problem=f'{setting.key} is empty', advice='')
    if isinstance(value := root.get(setting.value), str):
        why = f'{setting.value} is a variable of the config, and must not stand in quotes.'
        cure = Cure({setting.key: value}, why=why, summary=f'use the type {value}')
        return Misfit('unknown-type', problem, setting, [cure], why)
    if names := meant.list_alike_types(part):
        cure = Cure(
            {setting.key: names[0]},
            why=f'{setting.value} is misspelt.',
            summary=f'write {names[0]}',
        )
        return Misfit('unknown-type', f'{problem}. Did you mean {names[0]!r}?', setting, [cure])
    if meant.is_exported_function(part):
        usual = listed(meant.list_types_at(part.node)[:3], joint='or')
        advice = f'It is a function, and a type has to be a class. Shipped configs have {usual}.'
        return Misfit('unknown-type', problem, setting, advice=advice)
    return None


def _has_unknown_argument(part: Part, name: str, parts: list[Part]) -> Misfit:
    wrong = part.node[name]
    problem = f'{part.name} has no argument {name!r}'
    taken = [*part.signature.names, *(part.supplied or ())]
    spare = [one for one in part.node.arguments() if one not in taken]
    if part.registry == 'DATASETS' and {'dataset', 'datasets'} & set(spare):
        patch = {part.node[one].key: UNSET for one in spare}
        cure = Cure(patch, why=_WRAPPER_STAYS, summary="remove the wrapper's keys")
        problem = f'{part.name} has no argument {alternatives(spare)}'
        return Misfit('unknown-argument', problem, wrong.here(), [cure], _WRAPPER_STAYS)
    if found := _find_meaning(part, name, parts):
        words, cures, advice = found
        return Misfit('unknown-argument', problem + words, wrong.here(), cures, advice)
    # Several such arguments have one cause, so they get one headline.
    left = [one for one in spare if not _find_meaning(part, one, parts)]
    problem = f'{part.name} has no argument {alternatives(left)}'
    advice = _describe_leftover(part, left)
    cure, kind = _remove(wrong), part.node.setting('type') if advice else None
    lacking = [one for one in part.signature.required if one not in part.node.value]
    if len(left) == len(lacking) == 1:
        problem += f', and needs {lacking[0]!r}'
        cure = meant.move(wrong, part.node[lacking[0]], why='')
    elif part.registry == 'TRANSFORMS' and (other := meant.find_related_type(part, left[0])):
        advice, kind = f'{other} takes it.', part.node.setting('type')
        cure = Cure({kind.key: other}, summary=f'use {other}')
    return Misfit('unknown-argument', problem, wrong.here(), [cure], advice, kind)


class _Meaning(NamedTuple):
    """What an unknown argument may have been meant as."""

    question: str  # It continues the headline.
    cures: Sequence[Cure]
    advice: str = ''


def _find_meaning(part: Part, name: str, parts: list[Part]) -> _Meaning | None:
    wrong = part.node[name]
    right = meant.find_argument(part, name)
    takers = meant.list_neighbours_that_take(part, name, parts)
    if right and not (takers and right in part.node.value):
        target = part.node[right]
        # Where one file sets both keys, only the user knows which value counts.
        is_sure = right not in part.node.value or target.here().file != wrong.here().file
        cure = meant.move(wrong, target, f'{name} is called {right} here.' if is_sure else '')
        return _Meaning(f'. Did you mean {right!r}?', [cure])
    if takers:
        advice = f'It is an argument of {takers[0].key}.'
        moves = [meant.move(wrong, taker[name], advice) for taker in takers]
        return _Meaning('', [*moves, _remove(wrong)], advice)
    if dataset := meant.find_dataset_with(wrong, parts) if part.registry == 'METRICS' else None:
        advice = f'A metric gets it from {dataset.key}, which has the same value.'
        return _Meaning('', [_remove(wrong)._replace(why=advice)], advice)
    if right := meant.find_longer_argument(part, name):
        return _Meaning(f'. Did you mean {right!r}?', [meant.move(wrong, part.node[right], why='')])
    return None


def _remove(wrong: Node) -> Cure:
    return Cure({wrong.key: UNSET}, summary=f'remove {wrong.name}')


def _describe_leftover(part: Part, names: Sequence[str]) -> str:
    """Return a sentence on the class for which these arguments were written, if we know one."""
    inherited = None if part.node.name.isdigit() else part.node.find_inherited()  # No list merges.
    old = inherited.get('type') if isinstance(inherited, dict) else None
    if old not in (None, part.node.get('type')):
        return f'The base config has {old} here, whose keys stay. _delete_=True drops them all.'
    for other in meant.list_fitting_types(part):
        if set(names) <= set(meant.retype(part, other).signature.names):
            return f'This dict has the arguments of {other}.'
    return ''


def _lacks_an_argument(root: Node, part: Part, name: str) -> Misfit:
    wanted, problem = part.node[name], f'{part.name} needs the argument {name!r}'
    spare = [one for one in part.node.arguments() if one not in part.signature.names]
    for wrong in (one for one in spare if meant.find_argument(part, one) == name):
        advice = f'{wrong} is called {name} here.'
        cure = meant.move(part.node[wrong], wanted, advice)
        return Misfit('missing-argument', problem, wanted.here(), [cure], advice)
    if inside := meant.find_one_level_deeper(part.node, name):
        advice = f'It stands one level too deep, in {inside.key}.'
        cure = meant.move(inside, wanted, advice)
        return Misfit('missing-argument', problem, wanted.here(), [cure], advice)
    values = meant.list_examples(root, part.node, name)
    cures = [Cure({wanted.key: value}, summary=f'add {name}') for value in values]
    return Misfit('missing-argument', problem, wanted.here(), cures)
