"""whyso.compare, on linear models whose explanations have a closed form."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyso

X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcd"))
SLOPES = np.array([4.0, 3, 1, 0])


def create_explainer(slopes, table=X):
    target = table.to_numpy() @ slopes
    return whyso.Explainer(LinearRegression().fit(table, target), table, target)


def test_two_models_are_compared_overall_and_by_row():
    other = np.array([-4.0, 0, 1, 3])
    comparison = whyso.compare(
        create_explainer(SLOPES), create_explainer(other), top=2, names=("old", "new")
    )
    centred = (X - X.mean()).to_numpy()
    importance = abs(centred * other).mean(axis=0)
    assert comparison.to_frame()["share", "new"].to_numpy() == pytest.approx(
        importance / importance.sum()
    )
    assert (comparison.top_overlap, comparison.moved, comparison.reversed) == (
        0.5,
        ("b", "d"),
        ("a",),
    )
    assert comparison.sign_agreement == pytest.approx(2 / 3)
    a, b = centred * SLOPES, centred * other
    cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    assert comparison.by_row["cosine"].to_numpy() == pytest.approx(cosines)
    assert "Opposite in direction: 'a'" in repr(comparison)
    assert [label.get_text() for label in comparison.plot(top=1).get_yticklabels()] == ["a"]


def test_features_are_matched_by_name_and_units_are_ignored():
    reordered = create_explainer(100 * SLOPES[2::-1], X[["c", "b", "a"]])
    comparison = whyso.compare(create_explainer(SLOPES), reordered)
    assert comparison.by_row.to_numpy() == pytest.approx(1)
    assert "Only one has 'd'" in repr(comparison)


def test_different_rows_with_equal_labels_are_not_compared_by_row():
    ex, later = create_explainer(SLOPES), X[300:].reset_index(drop=True) * [0.1, 1, 1, 1]
    comparison = whyso.compare(ex.shap(X[:300]), ex.shap(later), top=1)
    assert (comparison.by_row, comparison.moved, comparison.sign_agreement) == (None, ("a", "b"), 1)


def test_methods_agree_on_a_linear_model():
    ex = create_explainer(SLOPES)
    assert whyso.compare(ex.shap(X[:9]), ex.lime(X[:9])).by_row["cosine"].min() > 0.98
    comparison = whyso.compare(ex.shap().importance(), ex.permutation_importance())
    assert (comparison.rank_correlation, comparison.by_row) == (pytest.approx(1), None)
    assert np.isnan(comparison.sign_agreement)


def test_classes_are_compared_separately_and_different_outputs_raise():
    model = LogisticRegression().fit(X, X.to_numpy()[:, :3].argmax(axis=1))
    ex = whyso.Explainer(model, X)
    assert whyso.compare(ex, ex, max_rows=50).by_row.to_numpy() == pytest.approx(np.ones((50, 5)))
    assert "a sample of 50 rows" in repr(whyso.compare(ex, ex, max_rows=50))
    with pytest.raises(ValueError, match="same `output`"):
        whyso.compare(whyso.Explainer(model, X, output=0), whyso.Explainer(model, X, output=1))


def test_disjoint_features_and_unsupported_types_raise():
    with pytest.raises(ValueError, match="no feature in common"):
        whyso.compare(create_explainer(SLOPES), create_explainer(SLOPES, X.add_prefix("x")))
    with pytest.raises(TypeError, match="ndarray"):
        whyso.compare(create_explainer(SLOPES), SLOPES)
