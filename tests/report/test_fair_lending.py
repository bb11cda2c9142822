"""The report's section on protected attributes: its figures, and what it withholds."""

import json

import numpy as np
import pandas as pd
import pytest
from report_cases import Page
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from whyso import Explainer

RNG = np.random.default_rng(0)
IS_WOMAN = RNG.random(600) < 0.7
X = pd.DataFrame({"debt": RNG.normal(size=600) + IS_WOMAN, "woman": IS_WOMAN * 1.0})
Y = (X.debt + X.woman + RNG.logistic(size=600) > 1) * 1
MODEL = LogisticRegression().fit(X, Y)
DATA = X.assign(
    sex=np.where(IS_WOMAN, "f", "m"),
    faith=["rare-faith"] * 2 + ["=1+1", "<b>"] * 296 + ["few"] * 6,
    age=RNG.integers(18, 80, 600),
    email=[f"person{k % 30}@example.com" for k in range(600)],
    secret_column=IS_WOMAN + RNG.normal(size=600) / 9,
)
EXPLAINER = Explainer(MODEL, DATA, Y, threads=1)
RULE = {"adverse": 1, "cutoff": 0.5}
OPTIONS = {"top": 1, "cases": False, "checks": ["adds_up"], **RULE}


def test_json_has_the_figures_against_the_favoured_group(tmp_path):
    path = EXPLAINER.report(tmp_path / "r.json", protected=["sex", "faith", "age"], **OPTIONS)
    text = path.read_text(encoding="utf-8")
    sex, faith, age = json.loads(text)["fair_lending"]
    approval = pd.Series(MODEL.predict_proba(X)[:, 1] < 0.5).groupby(DATA.sex).mean()
    assert sex["comparison"]["baseline"] == "m"  # the smaller group
    ratio = sex["comparison"]["groups"][0]["adverse_impact_ratio"]
    assert ratio == pytest.approx(approval["f"] / approval["m"])
    (used,) = sex["inputs"]
    assert used["label"] == "woman" and used["is_exact"]
    assert used["largest_change"] == pytest.approx(abs(MODEL.coef_[0, 1]))
    assert sex["comparison"]["groups"][0]["predictability"] < 0.9  # without the column itself
    assert faith["inputs"] == [] and faith["withheld_group_count"] == 1
    few = faith["comparison"]["groups"][-1]
    assert few["group"] == "few" and None in (few["false_declines"], few["false_approvals"])
    assert sum(group["rows"] for group in age["comparison"]["groups"]) == 600
    assert "rare-faith" not in text and "secret_column" not in text


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_page_workbook_and_narrative_agree(tmp_path):
    protected = ["sex", ["sex", "faith"]]
    path = EXPLAINER.report(tmp_path / "r.html", protected=protected[:1], **OPTIONS)
    narrative = EXPLAINER.narrative(protected=protected, **RULE)
    for text in Page(path).text, narrative:
        assert "The model uses sex directly, through woman" in text
        assert "below the customary 0.8 for “f”" in text
        assert "compliant" not in text.lower() and "rare-faith" not in text
    path = EXPLAINER.report(tmp_path / "r.xlsx", protected="faith", **OPTIONS)
    sheets = pd.read_excel(path, None, engine="openpyxl")
    (groups,) = (frame for frame in sheets.values() if "adverse_impact_ratio" in frame)
    assert groups["group"].tolist() == ["<b>", "=1+1", "few"]


def test_probabilities_need_no_cutoff_and_one_group_is_not_compared():
    female = np.where(IS_WOMAN, 0.9, 0.25)
    by = [pd.DataFrame({"f": female, "m": 1 - female}), np.arange(600) < 2]
    text = EXPLAINER.narrative(protected=by)
    assert "known only as probabilities" in text and "No cutoff was given" in text
    assert "Too few groups remain" in text


def test_probabilities_give_both_impact_ratios():
    female = np.where(IS_WOMAN, 0.9, 0.25)
    is_approved = MODEL.predict_proba(X)[:, 1] < 0.5
    rates = [np.average(is_approved, weights=weights) for weights in (female, 1 - female)]
    text = EXPLAINER.narrative(protected=pd.DataFrame({"f": female, "m": 1 - female}), **RULE)
    assert f"Weighted by probability, the ratio is {rates[0] / rates[1]:.2f} for “f”." in text


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_gap_is_per_unit_of_exposure(tmp_path):
    table = X.assign(years=np.where(IS_WOMAN, 2.0, 1.0) + RNG.random(600) * 2)
    model = PoissonRegressor().fit(X, Y / table.years, table.years)
    explainer, options = Explainer(model, table, exposure="years"), OPTIONS | {"adverse": "high"}
    path = explainer.report(tmp_path / "r.json", protected="woman", **options)
    (attribute,) = json.loads(path.read_text(encoding="utf-8"))["fair_lending"]
    scores = pd.Series(np.log(model.predict(X))).groupby(IS_WOMAN).mean()
    gaps = [group["gap"] for group in attribute["comparison"]["groups"]]
    assert gaps[1] - gaps[0] == pytest.approx(scores[True] - scores[False])
    assert "per unit" in attribute["unit"] and "per unit" in attribute["inputs"][0]["unit"]


def test_an_identifier_is_refused(tmp_path):
    with pytest.raises(ValueError, match="identifies rows or customers"):
        EXPLAINER.report(tmp_path / "r.html", protected="email")
    with pytest.raises(ValueError, match="`protected` is 'sxe'"):
        EXPLAINER.report(tmp_path / "r.html", protected="sxe")
