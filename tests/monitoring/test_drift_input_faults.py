"""Faults that the bins of one column hide, and a sample of whole rows shows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

import whyso


def create_rows(seed, row_count=800):
    rng = np.random.default_rng(seed)
    first, second, noise = rng.normal(size=(3, row_count))
    days = np.where(rng.random(row_count) < 0.8, -1.0, rng.integers(1, 400, row_count))
    return pd.DataFrame({"a": first, "b": second, "c": first + 0.5 * noise, "days": days})


REFERENCE, ROWS = create_rows(0), create_rows(1)


@pytest.fixture(scope="module")
def explainer():
    target = REFERENCE @ np.array([1.0, -1.0, 0.0, 0.01])
    return whyso.Explainer(LinearRegression().fit(REFERENCE, target), REFERENCE)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"a": ROWS["b"], "b": ROWS["a"]}, [("swapped_columns", ("a", "b"))]),
        ({"days": 0.0}, [("constant_column", ("days",))]),
        ({"days": 12 * ROWS["days"]}, [("unit_change", ("days",))]),
    ],
)
def test_each_fault_has_one_finding_with_its_code(explainer, changes, expected):
    findings = explainer.detect_drift(ROWS.assign(**changes)).findings
    raised = [(f.code, f.features) for f in findings if f.is_raised and f.code != "score_shift"]
    assert raised == expected


def test_a_bundles_placeholder_column_is_in_no_swap(tmp_path):
    rng = np.random.default_rng(0)
    reference = REFERENCE.assign(used=rng.poisson(0.3, 800) * 1.0, unused=rng.poisson(0.3, 800))
    model = LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(
        reference, reference["used"] > 0
    )
    whyso.Explainer(model, reference).save_bundle(tmp_path / "model.whyso")
    rows = reference.assign(used=0.0)
    findings = whyso.load_bundle(tmp_path / "model.whyso").detect_drift(rows).findings
    assert [f.code for f in findings if "effect" in f.details] == ["constant_column"]
