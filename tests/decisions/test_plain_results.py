"""Results hold only data, so that they can be stored in a format that runs no code."""

import inspect
from collections.abc import Mapping

import pytest
from decision_cases import OUTCOME, SCORECARD, TABLE

import whyso

RULE = {"adverse": "bad", "cutoff": 0.5}
CALLS = {
    "reasons": lambda ex: ex.reasons(TABLE[:9], resamples=1, **RULE),
    "recourse": lambda ex: ex.recourse(TABLE[:3], changeable=["a"], **RULE),
    "group_gap": lambda ex: ex.group_gap(TABLE.a > 0, **RULE),
    "truth_test": lambda ex: ex.truth_test(repeats=1),
    "compare": lambda ex: whyso.compare(ex, ex),
}


def iterate_leaves(value):
    """Yield everything reachable from `value` through containers and whyso's objects."""
    if type(value).__module__.startswith("whyso.") and not callable(value):
        value = vars(value)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iterate_leaves(item)
    else:
        yield value


@pytest.mark.parametrize("name", CALLS)
def test_result_holds_only_data_and_documents_its_fields(name):
    result = CALLS[name](whyso.Explainer(SCORECARD, TABLE, OUTCOME, threads=1))
    for leaf in iterate_leaves(result):
        assert type(leaf).__module__.partition(".")[0] in ("builtins", "numpy", "pandas")
        assert not callable(leaf)
    declared = next(filter(None, map(inspect.get_annotations, type(result).__mro__)))
    assert declared and all(f" {field}: " in result.__doc__ for field in declared)
