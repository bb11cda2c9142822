"""Errors for values that a model rejects name the user's column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whyso import Explainer

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": RNG.normal(size=60),
        "region": RNG.choice(["north", "south", "east"], 60),
        "debt": RNG.normal(size=60),
    }
)
TARGET = X.income - X.debt + (X.region == "south")
BOOSTER = GradientBoostingRegressor(n_estimators=8)


def create_pipeline(estimator):
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder=StandardScaler())
    return make_pipeline(encoder, estimator)


MODELS = {
    "trees": create_pipeline(BOOSTER),
    "linear": create_pipeline(Ridge()),
    "black box": create_pipeline(KNeighborsRegressor()),
    "composite": VotingRegressor(
        [("a", create_pipeline(BOOSTER)), ("b", create_pipeline(Ridge()))]
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("column", "value"),
    [("debt", np.nan), ("income", np.inf), ("region", None), ("region", ""), ("region", "west")],
)
def test_a_pipeline_names_the_users_column(name, column, value):
    model, rows = MODELS[name].fit(X, TARGET), X.copy()
    explainer = Explainer(model, X[:5])
    rows.loc[7, column] = value
    for call in (
        lambda: explainer.shap(rows[7:8]),
        lambda: explainer.shap(rows[:12]),
        lambda: Explainer(model, rows[7:]),
    ):
        with pytest.raises(ValueError, match=f"'{column}'") as caught:
            call()
        assert ("missing" in str(caught.value)) == pd.isna(value)


def test_bagging_of_column_subsets_names_the_users_column():
    data = X.drop(columns="region")
    model = BaggingRegressor(BOOSTER, 4, max_features=1, random_state=0).fit(data, TARGET)
    with pytest.raises(ValueError, match="a missing value in column 'debt'"):
        Explainer(model, data).shap(data[:2].assign(debt=np.nan))


def test_an_error_that_no_value_causes_is_unchanged():
    def predict(rows):
        raise ValueError("The service is unavailable.")

    with pytest.raises(ValueError, match=r"^The service is unavailable\.$"):
        Explainer(predict, X)
