"""A `ReasonPolicy` validates its settings, and survives files, JSON and pickles unchanged."""

import dataclasses
import json
import pickle

import numpy as np
import pytest

from whyso.decisions.policy import ReasonPolicy, resolve_rule

POLICY = ReasonPolicy(
    adverse=np.int64(1),
    cutoff=0.1 + 0.2,
    approve_at_cutoff=True,
    against="near_cutoff",
    protected=["age", 3],
    pdo=20,
    base_points=600,
    base_odds=50,
    codes={"a.b": 7, 0: {"other": "R1", "missing": "R9"}},
    texts={7: 'Größe "quoted"\nsecond line', "R9": "No file"},
    wording={"dti": {"high": "Too much debt", -999.5: "No bureau file"}},
)


def test_round_trips_give_an_equal_policy(tmp_path):
    copies = [
        ReasonPolicy.load(POLICY.save(tmp_path / "policy.toml")),
        ReasonPolicy.from_dict(json.loads(json.dumps(POLICY.to_dict(), allow_nan=False))),
        pickle.loads(pickle.dumps(POLICY)),
        eval(repr(POLICY)),
    ]
    assert set(copies) == {POLICY}
    assert dataclasses.replace(POLICY, top=2) != POLICY


def test_a_policy_is_frozen():
    codes = {"a": {"other": "R1"}}
    policy = ReasonPolicy(adverse=1, cutoff=0.5, codes=codes)
    codes["a"]["other"] = "R2"
    assert policy.codes["a"]["other"] == "R1"
    with pytest.raises(TypeError):
        policy.codes["a"]["other"] = "R2"
    with pytest.raises(dataclasses.FrozenInstanceError):
        policy.cutoff = 0.2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("cutof = 0.2", "Did you mean 'cutoff'"),
        ("cutoff = 0.2", "line 3.*only once"),
        ('[codes]\ndti = "R1"\ndti = "R2"', "line 5.*only once"),
        ('approve_at_cutoff = "no"', "true or false"),
        ("format_version = 2", "upgrade"),
        ("top = 0", "`top` is 0"),
        ("near = 10", "`near` is 10"),
        ("min_contribution = nan", "`min_contribution` is nan"),
        ("pdo = 20", "`base_points` is not set"),
        ('codes = ["R1"]', "Pass a mapping"),
        ('[codes]\ndti = "R1 "', "without spaces"),
        ('[codes]\ndti = {mising = "R1"}', "Did you mean 'missing'"),
        ('[codes]\ndti = "R01"\n[texts]\nR1 = "Debt"', "Did you mean 'R01'"),
        ('[codes]\na = 1\nb = 2\n[texts]\n1 = "Debt"\n2 = "debt "', "same text"),
        ('[wording]\ndti = ""', "not empty"),
    ],
)
def test_an_invalid_file_is_refused_with_its_cause(tmp_path, lines, message):
    path = tmp_path / "policy.toml"
    path.write_text(f"adverse = 1\ncutoff = 0.5\n{lines}\n", encoding="utf-8-sig")
    with pytest.raises(ValueError, match=f"policy.toml.*{message}"):
        ReasonPolicy.load(path)


def test_only_an_argument_that_differs_from_the_policy_conflicts():
    rule = resolve_rule(POLICY, 1, None, protected=[3, "age"], top=None)
    assert rule == (1, POLICY.cutoff, POLICY)
    with pytest.raises(ValueError, match="`top` is 3, but the policy has 4"):
        resolve_rule(POLICY, None, None, top=3)
    with pytest.raises(TypeError, match=r"ReasonPolicy\.load"):
        resolve_rule("policy.toml", None, None)
