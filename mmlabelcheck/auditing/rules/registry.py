"""The checks that judge a trained model, for `audit` and after a job's validations."""

from __future__ import annotations

from mmlabelcheck.auditing.rules import deliveries, evaluation, exchanged, fit, folders, unlearned
from mmlabelcheck.rules.judging import Registry
from mmlabelcheck.rules.registry import REGISTRY, list_checks

_MODULES = deliveries, evaluation, exchanged, fit, folders, unlearned
TRAINED_REGISTRY = Registry([one for module in _MODULES for one in list_checks(module)])
ALL_RULES = Registry([*REGISTRY.checks, *TRAINED_REGISTRY.checks]).rules
