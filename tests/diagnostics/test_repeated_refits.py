"""A repaired model's constraints hold in whyso's later refits, or those are refused."""

import pytest
from report_cases import create_normal_table
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from whyso import Explainer
from whyso.data import preparation_notes as notes
from whyso.evaluation.refitting import RefitError, fit_clone

TABLE = create_normal_table(100)
TARGET = TABLE @ [-1.0, 2.0, 3.0]
EXPLAINER = Explainer(LinearRegression().fit(TABLE, TARGET), TABLE, TARGET)


def test_a_linear_model_keeps_its_signs():
    first = EXPLAINER.refit_with_constraints(expect={"a": "up"})
    second = first.refit_with_constraints(drop=["b"])
    expected = LinearRegression().fit(TABLE[["c"]], TARGET).coef_[0]
    assert second.model.coef_ == pytest.approx([0, 0, expected])


def test_a_plain_clone_of_a_model_with_dropped_features_is_refused():
    model = EXPLAINER.refit_with_constraints(drop=["b"]).model
    with pytest.raises(RefitError, match="would use those features again"):
        fit_clone(model, lambda clone: clone.fit(TABLE, TARGET), len(TABLE), 0, 1)


@pytest.mark.parametrize(
    "note",
    [
        notes.format_constraints({"secret": "up", "secret. too": "down"}),
        notes.format_unconstrained_columns(["secret"]),
        notes.format_refit_failure(ValueError("It failed. Because of\nsecret.")),
    ],
)
def test_a_note_on_constraints_names_no_column_on_a_page(note):
    assert "secret" in note and "secret" not in notes.redact_note(note)


def test_a_selection_by_index_is_not_refitted_on_shifted_columns():
    table = TABLE.assign(d=TABLE["a"] ** 2)
    steps = make_column_transformer(("passthrough", [1]), ("passthrough", ["c", "d"]))
    model = make_pipeline(steps, LinearRegression()).fit(table, TARGET)
    with pytest.raises(RefitError, match="`data` must also have 'a'"):
        Explainer(model, table[["b", "c", "d"]], TARGET).refit_with_constraints(drop=["d"])
    repaired = Explainer(model, table, TARGET).refit_with_constraints(drop=["d"])
    assert repaired.model[-1].coef_ == pytest.approx([2, 3, 0], abs=0.3)
