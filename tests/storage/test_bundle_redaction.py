"""A redacted pickle of a statsmodels result predicts as before, and holds no training row."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_array_equal

import whyso
from whyso.models.adapters import create_adapter
from whyso.storage.bundle.redaction import redact_pickle

pytestmark = pytest.mark.filterwarnings("ignore:Using dict data structures")

RNG = np.random.default_rng(0)
ROW_COUNT = 80
ACCOUNTS = 7_310_000 + np.arange(ROW_COUNT) // 2
FRAME = pd.DataFrame(
    {
        "income": RNG.normal(size=ROW_COUNT),
        "grade": RNG.choice(["A", "B"], ROW_COUNT),
        "bad": RNG.integers(2, size=ROW_COUNT),
        "loss": RNG.gamma(2, size=ROW_COUNT),
        "fraction": RNG.random(ROW_COUNT),
        "status": RNG.choice(["repaid", "lost"], ROW_COUNT),
        "email": [f"person{k}@bank.example" for k in range(ROW_COUNT)],
        "account": ACCOUNTS,
    },
    index=[f"LOAN-{k}" for k in range(ROW_COUNT)],
)
INCOMPLETE = FRAME.assign(income=FRAME.income.mask(np.arange(ROW_COUNT) == 3))
SECRETS = b"bank.example", b"LOAN-", ACCOUNTS[5].tobytes()
ROW_VALUES = [FRAME.bad.to_numpy(dtype)[10:40].tobytes() for dtype in (np.int64, np.float64)] + [
    FRAME[name].iloc[9].tobytes() for name in ("income", "loss", "fraction")
]
income = FRAME.income.to_numpy()  # patsy captures a variable that is named like a column
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.account}}
FORMULA = "bad ~ center(income) * C(grade)"
FITS = {
    "logit": lambda: smf.logit(FORMULA, FRAME).fit(disp=0, **CLUSTERED),
    "ols": lambda: smf.ols(FORMULA, FRAME).fit(**CLUSTERED),
    "glm": lambda: smf.glm(FORMULA, FRAME, offset=FRAME.income).fit(**CLUSTERED),
    "dropped rows": lambda: smf.logit("bad ~ income", INCOMPLETE).fit(disp=0),
    "dict": lambda: smf.ols(FORMULA, FRAME.to_dict("series")).fit(),
    "spline": lambda: smf.ols("np.log(loss) ~ bs(income, df=4) + grade", FRAME).fit(),
    "labels": lambda: smf.glm("status ~ income", FRAME, family=sm.families.Binomial()).fit(),
    "fraction": lambda: smf.glm("fraction ~ income", FRAME, family=sm.families.Binomial()).fit(),
    "matrix": lambda: sm.Logit(FRAME.bad, FRAME[["income"]]).fit(disp=0),
}


@pytest.mark.parametrize("name", FITS)
def test_training_rows_and_identifiers_are_absent(name):
    results, rows = FITS[name](), FRAME[["income"]] if name == "matrix" else FRAME
    results.summary()  # fills the caches
    content = redact_pickle({"wrapped": results}, (), allow_identifiers=False)
    assert [secret for secret in (*SECRETS, *ROW_VALUES) if secret in content] == []
    # statsmodels would fit the formula again when it is unpickled, as on a cluster's workers.
    loaded = pickle.loads(pickle.dumps(pickle.loads(content)))["wrapped"]
    assert create_adapter(loaded).classes == create_adapter(results).classes
    assert_array_equal(loaded.predict(rows), results.predict(rows))
    assert_array_equal(loaded.bse, results.bse)
    assert b"LOAN-" in pickle.dumps(results)


def test_a_model_that_stores_group_labels_is_refused():
    results = smf.gee("bad ~ income", "account", FRAME).fit()
    with pytest.raises(ValueError, match="allow_identifiers=True"):
        redact_pickle(results, (), allow_identifiers=False)
    content = redact_pickle(results, (), allow_identifiers=True)
    assert [secret for secret in (b"bank.example", *ROW_VALUES) if secret in content] == []


def test_a_bundle_of_a_formula_holds_no_other_column(tmp_path):
    explainer = whyso.Explainer(FITS["logit"](), FRAME)
    path = explainer.save_bundle(tmp_path / "model.whyso", allow_pickle=True)
    assert [secret for secret in SECRETS if secret in path.read_bytes()] == []
    expected = explainer.shap(FRAME).to_frame()[["income", "grade"]]
    actual = whyso.load_bundle(path, trust_pickle=True).shap(FRAME).to_frame()[["income", "grade"]]
    assert_array_equal(actual, expected)


class FrameKeepingModel:
    def __init__(self, frame):
        self.frame = frame

    def predict(self, rows):
        return rows["income"].to_numpy()


def test_a_custom_model_that_stores_an_identifier_is_refused(tmp_path):
    rows, path = FRAME[["income"]].assign(account_id=ACCOUNTS), tmp_path / "model.whyso"
    with pytest.raises(ValueError, match="stores a frame with 'account_id'"):
        whyso.Explainer(FrameKeepingModel(rows), rows).save_bundle(path, allow_pickle=True)
    whyso.Explainer(FrameKeepingModel(rows[["income"]]), rows).save_bundle(path, allow_pickle=True)
    assert ACCOUNTS[5].tobytes() not in path.read_bytes()
