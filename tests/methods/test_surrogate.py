import numpy as np
import pandas as pd
import pytest
from local_cases import (
    create_mixed_table,
    create_route_explainers,
    create_weighted_and_repeated,
    match_conditions,
    predict_nonlinear,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import whyso
from whyso.methods.rules import surrogate

pytestmark = pytest.mark.filterwarnings("error")

TABLE = create_mixed_table(800)


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        (lambda t: t["rooms"] > 2, {"Rooms ≤ 2", "Rooms > 2"}),
        (lambda t: t["gappy"].isna(), {"gappy is missing", "gappy is not missing"}),
        (lambda t: t["flag"], {"flag is True", "flag is False"}),
        (lambda t: t["day"] > "2020-02-01", {"day ≤ 2020-02-01", "day > 2020-02-01"}),
        (
            lambda t: t["town"].isin(["Ayr", "Cork"]),
            {"town is Ayr or Cork", "town is Bath, Deal or missing"},
        ),
        (lambda t: t["rooms"].isin([2, 3]), {"Rooms ≤ 1", "1 < Rooms ≤ 3", "Rooms > 3"}),
        (lambda t: 0 * t["rooms"] + 0.1, {"all rows"}),
    ],
)
def test_rule_model_is_recovered_with_input_labels(model, rules):
    result = whyso.Explainer(lambda t: 1.0 * model(t), TABLE, labels={"rooms": "Rooms"}).surrogate()
    assert set(result.rules) == rules and result.fidelity == 1
    assert_allclose(result.values[result.leaf_of_row], 1.0 * model(TABLE))


def test_each_rule_selects_exactly_the_rows_of_its_leaf():
    result = whyso.Explainer(predict_nonlinear, TABLE).surrogate(leaves=30)
    assert len(result.leaves) == len(result.to_frame()) == 30
    for index, leaf in enumerate(result.leaves):
        is_match = match_conditions(TABLE, leaf.conditions)
        assert_array_equal(is_match, result.leaf_of_row == index)
        assert leaf.share == pytest.approx(is_match.mean())


def test_values_beyond_single_precision_are_split_where_the_model_splits():
    data = pd.DataFrame({"id": np.resize([1e9, 1e9 + 1, 1e9 + 2, np.inf], 80)})
    result = whyso.Explainer(lambda t: 1.0 * (t["id"] > 1e9 + 1), data).surrogate()
    assert result.rules == ["id ≤ 1,000,000,001", "id > 1,000,000,001"]


def test_long_level_list_is_abbreviated_only_in_the_plot():
    names = [f"district number {k}" for k in range(20)]
    data = pd.DataFrame({"area": names * 10 + names[4:5] * 30})
    result = whyso.Explainer(lambda t: 1.0 * t["area"].isin(names[:8]), data).surrogate()
    assert result.rules[1] == f"area is {', '.join(names[:7])} or {names[7]}"
    assert result.leaves[1].split_text == "area is district number 4, district number 0 or 6 others"


def test_fidelity_estimates_out_of_sample_r_squared():
    result, fresh = (
        whyso.Explainer(predict_nonlinear, TABLE).surrogate(),
        create_mixed_table(20_000, seed=1),
    )
    fitted = sum(match_conditions(fresh, leaf.conditions) * leaf.value[0] for leaf in result.leaves)
    expected = (
        1 - np.mean((predict_nonlinear(fresh) - fitted) ** 2) / predict_nonlinear(fresh).var()
    )
    assert abs(result.fidelity - expected) < 3 * result.fidelity_stderr < 0.2


def test_noise_has_negative_held_out_fidelity():
    explainer = whyso.Explainer(lambda t: np.sin(1e6 * t["amount"]), TABLE)
    assert explainer.surrogate(leaves=64).fidelity < 0


def test_integer_weights_equal_repeated_rows():
    weighted, repeated = (
        e.surrogate() for e in create_weighted_and_repeated(predict_nonlinear)[1:]
    )
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())
    assert weighted.fidelity == pytest.approx(repeated.fidelity)


@pytest.mark.parametrize("kind", ["regression", "binary", "classes", "targets"])
def test_tree_and_black_box_backends_agree(kind):
    converted, black_box = (
        explainer.surrogate() for explainer in create_route_explainers(kind)[1:]
    )
    assert converted.rules == black_box.rules
    assert_allclose(converted.values, black_box.values)
    assert_allclose(converted.fidelity, black_box.fidelity)


def test_sparse_rows_equal_dense_ones():
    data = np.random.default_rng(0).poisson(0.5, (400, 3)).astype(float)
    dense = whyso.Explainer(lambda x: 1.0 * (x[:, 1] > 0), data).surrogate()
    from_sparse = whyso.Explainer(lambda x: 1.0 * (x.toarray()[:, 1] > 0), sparse.csr_array(data))
    assert from_sparse.surrogate().rules == dense.rules and len(dense.rules) == 2


def test_row_sampling_is_reported():
    data = np.random.default_rng(0).normal(size=(surrogate.MAX_ROWS + 100, 1))
    result = whyso.Explainer(lambda x: x[:, 0], data).surrogate()
    assert "a sample of 50,000 rows" in repr(result) and (result.leaf_of_row < 0).sum() == 100


def test_invalid_sizes_raise():
    for leaves in (1, 2.5, 1000):
        with pytest.raises(ValueError, match="`leaves`"):
            whyso.Explainer(predict_nonlinear, TABLE).surrogate(leaves=leaves)
    with pytest.raises(ValueError, match="`data` has 5 rows"):
        whyso.Explainer(predict_nonlinear, TABLE[:5]).surrogate()


def test_grouped_column_uses_its_column_label():
    options = {"groups": {"home": ["rooms", "town"]}, "labels": {"rooms": "Rooms"}}
    explainer = whyso.Explainer(lambda t: 1.0 * (t["rooms"] > 2), TABLE, **options)
    assert explainer.surrogate().rules == ["Rooms ≤ 2", "Rooms > 2"]
    assert explainer.what_if("Rooms").feature == "rooms"
    assert explainer.shap(TABLE[:20]).plot(feature="home").get_xlabel() == "Rooms"
