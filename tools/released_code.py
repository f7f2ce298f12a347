"""Write what tells a host's own code from a user's: python tools/released_code.py WHEEL..."""

from __future__ import annotations

import ast
import json
import sys
import textwrap
import zipfile
from dataclasses import asdict
from pathlib import Path

from mmlabelcheck.hosts.openmmlab.code import released
from mmlabelcheck.hosts.openmmlab.code.fingerprints import fingerprints
from mmlabelcheck.hosts.openmmlab.legacy.dataset_classes import DETECTION, SEGMENTATION, classes_in

FOLDER = Path(released.__file__).with_name('releases')
MOST_NAMES = 200  # the longer lists are those of formats that are not read


def modules_of(wheel: Path) -> dict[str, ast.Module]:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith('.py')]
        code = [name for name in names if '/.mim/' not in name and not name.startswith('tests/')]
        return {name: ast.parse(archive.read(name)) for name in sorted(code)}


def dataset_classes(modules: dict[str, ast.Module]) -> str:
    """As JSON, with a line for each class."""
    lines = []
    for module in (one for name, one in modules.items() if Path(name).parent.name == 'datasets'):
        for name, entry in classes_in(module).items():
            if entry.base.endswith('Dataset') and entry.base != '_ConcatDataset':
                fields = {key: value for key, value in asdict(entry).items() if value}
                if len(fields.get('classes', ())) > MOST_NAMES:
                    del fields['classes']
                lines.append(f'{json.dumps(name)}: {json.dumps(fields)}')
    return '{\n' + ',\n'.join(lines) + '\n}\n'


def main(wheels: list[str]) -> None:
    for wheel in map(Path, wheels):
        release, modules = wheel.name.partition('-py')[0], modules_of(wheel)
        nodes = [node for module in modules.values() for node in ast.walk(module)]
        words = sorted({node.name for node in nodes if isinstance(node, ast.ClassDef)})
        if release in released.RELEASES.values():
            words += sorted(one for m in modules.values() for one in fingerprints(m).values())
        (FOLDER / f'{release}.txt').write_text(textwrap.fill(' '.join(words), 100) + '\n')
        if release in (SEGMENTATION, DETECTION):
            (FOLDER / f'{release}-datasets.json').write_text(dataset_classes(modules))


if __name__ == '__main__':
    main(sys.argv[1:])
