"""The options that `check` takes from the hook's entry in a config."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from mmlabelcheck.engine.options import Options, list_names, parse_rule_names
from mmlabelcheck.hosts.base import Project


def add_hook_options(options: Options, project: Project) -> Options:
    """Return the options with the hook's ``ignore``, and with its baseline if they have none."""
    entry = _find_entry(project)
    ignore = [name for name in list_names(entry.get('ignore')) if isinstance(name, str)]
    return replace(
        options,
        ignore=tuple(dict.fromkeys([*options.ignored, *parse_rule_names(ignore)])),
        baseline=entry.get('baseline') if options.baseline is None else options.baseline,
    )


def _find_entry(project: Project) -> Mapping[str, Any]:
    for key in ('default_hooks', 'custom_hooks'):
        hooks = setting.value if (setting := project.current(key)) else None
        for hook in hooks.values() if isinstance(hooks, Mapping) else list_names(hooks):
            # The type is a name, which may have a scope in front, or the class itself.
            if isinstance(hook, Mapping) and 'LabelSanityHook' in str(hook.get('type')):
                return hook
    return {}
