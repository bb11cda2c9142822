"""Special codes are labels in every method, and the model still receives them unchanged."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plot_assertions import assert_valid_layout, get_plot_text
from special_value_cases import (
    APPLICANTS,
    MONTH_EFFECTS,
    TERMS,
    compute_risk,
    compute_terms,
    create_explainer,
)

from whyso import Explainer

pytestmark = pytest.mark.filterwarnings("error")

EXPLAINER = create_explainer()
HAS_FILE = APPLICANTS.dti != -999


@pytest.mark.parametrize("name", ["dti", "months"])
def test_curves_append_a_grid_point_for_each_code(name):
    curve, effects = EXPLAINER.pdp(name), EXPLAINER.ale(name)
    last = [-999] if name == "dti" else [-9, -8, -7, np.nan]
    for result in curve, effects:
        assert_array_equal(result.grid[-len(last) :], last)
        assert result.grid[: -len(last)].min() >= 0 and result.grids[0].quantiles.min() >= 0
        expected_shares = [APPLICANTS[name].isin([value]).mean() for value in last]
        assert_allclose(result.shares[-len(last) :], expected_shares)
    expected = [compute_risk(APPLICANTS.assign(**{name: value})).mean() for value in curve.grid]
    assert_allclose(curve.values, expected)
    assert_allclose(EXPLAINER.ice(name).mean, expected)
    terms = compute_terms(APPLICANTS[: len(effects.grid)].assign(**{name: effects.grid}))[name]
    assert_allclose(effects.values, terms - TERMS[name].mean(), atol=1e-9)


def test_code_in_an_explicit_grid_is_labelled():
    curve = EXPLAINER.pdp("dti", grid=[-999, 10, 30])
    assert (
        curve.grid.tolist() == [-999, 10, 30]
        and curve.grids[0].format_points()[0] == "no bureau file"
    )
    assert curve.shares.sum() == pytest.approx((APPLICANTS.dti.between(10, 30) | ~HAS_FILE).mean())


def test_an_additive_pair_has_no_interaction_at_its_codes():
    assert_allclose(EXPLAINER.ale(("dti", "months")).values, 0, atol=1e-9)


def test_plots_label_codes_and_keep_them_off_the_axis():
    values = EXPLAINER.shap(APPLICANTS[:60])
    for name, label in ("dti", "no bureau file"), ("months", "code −8"):
        results = EXPLAINER.pdp(name), EXPLAINER.ale(name), EXPLAINER.ice(name, APPLICANTS[:9])
        for ax in (*(result.plot() for result in results), values.plot(feature=name, by="dti")):
            assert label in [
                tick.get_text().replace("\n", " ") for tick in ax.get_xticklabels(True)
            ]
            assert ax.get_xlim()[0] > -5
            assert_valid_layout(ax)
        assert label in repr(results[0])
    assert "no bureau file" in get_plot_text(EXPLAINER.pdp(("dti", "months"), grid=12).plot())
    assert "special value" in get_plot_text(values.plot(kind="beeswarm"))
    assert "dti = no bureau file" in repr(pickle.loads(pickle.dumps(values[0])))


def test_level_importance_separates_a_code_from_ordinary_values():
    importance = create_explainer(100).shap().importance(by="level")
    scores = dict(zip(importance.features, importance.values, strict=True))
    amounts = TERMS.dti[:100][HAS_FILE[:100]]
    assert scores["dti", -999] == pytest.approx(2 * 0.2 * 0.8 * (2 - amounts.mean()))
    assert scores["dti"] == pytest.approx(0.8 * (amounts - amounts.mean()).abs().mean())
    assert "dti = no bureau file" in importance.labels


def test_what_if_neither_scales_nor_shifts_a_code():
    scaled = EXPLAINER.what_if("dti")
    for step, value in zip(scaled.steps, scaled.values, strict=True):
        rows = APPLICANTS.assign(dti=APPLICANTS.dti.mask(HAS_FILE, APPLICANTS.dti * step))
        assert value == pytest.approx(compute_risk(rows).mean())
    assert scaled.by == "scale" and "20% of rows keep their special value" in repr(scaled)
    shifted = EXPLAINER.what_if("dti", steps=[-1], by="quantile")
    limit = np.quantile(APPLICANTS.dti[HAS_FILE], 0.01, method="inverted_cdf")
    lowest = APPLICANTS.assign(dti=APPLICANTS.dti.mask(HAS_FILE, APPLICANTS.dti.clip(upper=limit)))
    assert shifted.values[0] == pytest.approx(compute_risk(lowest).mean())
    switched = EXPLAINER.what_if("dti", level="no bureau file", steps=[4])
    assert switched.values[0] == pytest.approx(compute_risk(APPLICANTS.assign(dti=-999)).mean())


def test_what_if_moves_nothing_in_a_column_of_codes_alone():
    explainer = Explainer(compute_risk, APPLICANTS[~HAS_FILE], special_values={"dti": {-999: "x"}})
    assert not explainer.what_if("dti", by="scale").switched.any()


def test_recourse_never_suggests_a_code_or_an_increase_from_one():
    row = APPLICANTS[(APPLICANTS.months == 3) & HAS_FILE][:1]
    cutoff = compute_risk(row)[0] - 0.49
    for limit in None, "down", [-7, 28, 60]:
        result = EXPLAINER.recourse(
            row, adverse="high", cutoff=cutoff, changeable={"months": limit}
        )
        assert result.changed_rows().months.tolist() == ([] if limit == "down" else [28])
    with pytest.raises(ValueError, match="only special values"):
        EXPLAINER.recourse(row, adverse="high", cutoff=cutoff, changeable={"months": [-7]})

    options = {"adverse": "high", "cutoff": compute_risk(APPLICANTS[:1])[0] - 0.5}
    assert not len(EXPLAINER.recourse(APPLICANTS[:1], changeable={"dti": "up"}, **options))
    frame = EXPLAINER.recourse(APPLICANTS[:1], changeable=["dti"], **options).to_frame()
    assert frame.text[0].startswith("dti from no bureau file to ")


def test_a_code_does_not_change_recourse_distances():
    row = APPLICANTS[APPLICANTS.dti > 35][:1]
    options = {"adverse": "high", "cutoff": compute_risk(row)[0] - 1, "changeable": ["dti"]}
    expected = Explainer(compute_risk, APPLICANTS[HAS_FILE]).recourse(row, **options)
    assert len(expected) == 1
    assert_allclose(EXPLAINER.recourse(row, **options).distances, expected.distances)


def test_lime_fits_an_additive_model_with_codes_exactly():
    result = EXPLAINER.lime(APPLICANTS[:5], samples=1000)
    assert_allclose(result.values, TERMS[:5] - TERMS.mean(), atol=1e-8)
    assert_allclose(result.fidelity, 1)
    local = EXPLAINER.lime(APPLICANTS[:1], samples=1000, surrogate="tree")
    assert "dti = no bureau file" in repr(local) and "no bureau file" in local.trees[0][0].leaf.rule


def match_condition(condition):
    values = APPLICANTS[condition.column]
    is_code = values.isin({"dti": [-999], "months": list(MONTH_EFFECTS)}.get(condition.column, []))
    is_inside = ~is_code & values.notna() & condition.present
    if condition.above is not None:
        is_inside &= values > condition.above
    if condition.at_most is not None:
        is_inside &= values <= condition.at_most
    return is_inside | values.isin(condition.special_values) | (values.isna() & condition.missing)


def test_a_rules_conditions_select_exactly_its_rows():
    surrogate = EXPLAINER.surrogate(leaves=30)
    for index, leaf in enumerate(surrogate.leaves):
        is_match = np.all([match_condition(condition) for condition in leaf.conditions], axis=0)
        assert_array_equal(is_match, surrogate.leaf_of_row == index)
    assert "“no bureau file”" in " ".join(surrogate.rules)
    assert "(not code −999)" in " ".join(surrogate.rules)


def test_a_rule_can_isolate_one_of_several_codes():
    explainer = Explainer(lambda rows: 1.0 * (rows.months == -8), APPLICANTS[["income", "months"]])
    assert set(explainer.surrogate().rules) == {"months is “code −8”", "months is not “code −8”"}
    assert "months is “code −8”" in explainer.segments(count=2).descriptions


def test_narrative_separates_a_code_from_the_trend():
    explainer = create_explainer(150)
    text = str(explainer.narrative())
    assert "Where it is “no bureau file”, as in 20% of rows" in text and "from −999" not in text
    assert "no bureau file" in text.partition("Which segments differ")[2]
    row = pd.DataFrame({"income": [40.0], "dti": -999.0, "inquiries": 0.0, "months": 70.0})
    text = str(explainer.narrative(row, adverse="high", cutoff=0))
    assert "1. dti is “no bureau file”" in text and "999" not in text
    assert "best possible value of inquiries" in text and "inquiries is" not in text
