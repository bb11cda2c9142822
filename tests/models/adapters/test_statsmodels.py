"""statsmodels results, against their own predictions and enumeration."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from click.testing import CliRunner
from library_versions import has_version, requires
from oracles import compute_relative_error, enumerate_shapley_values
from sklearn.metrics import roc_auc_score

import whyso
from whyso.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")

RNG = np.random.default_rng(0)
ROW_COUNT = 400
X = pd.DataFrame(
    {
        "age": RNG.uniform(20, 70, ROW_COUNT),
        "debt ratio": RNG.uniform(0.1, 1, ROW_COUNT),
        "region": RNG.choice(["north", "south", "süd-ost"], ROW_COUNT),
        "cars": RNG.integers(0, 3, ROW_COUNT),
    }
)
NUMBERS = X.drop(columns="region")
SCORE = (X.age - 45) / 20 + X["debt ratio"] - (X.region == "south") + 0.3 * X.cars - 0.6
YEARS = RNG.uniform(0.2, 2, ROW_COUNT)
TRAIN = X.assign(
    amount=RNG.gamma(20, (4 + SCORE) / 20),
    bad=(SCORE + RNG.logistic(size=ROW_COUNT) > 0).astype(int),
    claims=RNG.poisson(YEARS * np.exp(SCORE / 2) * RNG.gamma(2, 0.5, ROW_COUNT)),
    grade=np.array([10, 20, 30])[np.digitize(SCORE + RNG.logistic(size=ROW_COUNT), [-1, 1])],
    years=YEARS,
)
TRAIN = TRAIN.assign(outcome=np.where(TRAIN.bad, "bad", "good"), is_bad=TRAIN.bad == 1)
TERMS = "bs(age, df=4) + np.log(Q('debt ratio')) + region + C(cars) + I(cars ** 2 > 1):cars"
SIMPLE_TERMS = "age + Q('debt ratio') + region + cars"
FAMILIES, LINKS = sm.families, sm.families.links


def create_glm(family):
    return lambda *arguments, **options: sm.GLM(*arguments, family=family, **options)


# The target, the model's class, and the arguments of `fit`.
MODELS = {
    "OLS": ("amount", sm.OLS, {}),
    "WLS": ("amount", lambda y, x: sm.WLS(y, x, YEARS), {}),
    "GLS": ("amount", lambda y, x: sm.GLS(y, x, YEARS), {}),
    "QuantReg": ("amount", sm.QuantReg, {"q": 0.8}),
    "RLM": ("amount", sm.RLM, {}),
    "Logit": ("bad", sm.Logit, {"disp": 0}),
    "Probit": ("bad", sm.Probit, {"disp": 0}),
    "MNLogit": ("grade", sm.MNLogit, {"disp": 0}),
    "Poisson": ("claims", sm.Poisson, {"disp": 0}),
    "NegativeBinomial": ("claims", sm.NegativeBinomial, {"disp": 0, "maxiter": 200}),
    "NegativeBinomialP": ("claims", sm.NegativeBinomialP, {"disp": 0, "maxiter": 200}),
    "GeneralizedPoisson": ("claims", sm.GeneralizedPoisson, {"disp": 0, "maxiter": 200}),
    "binomial": ("bad", create_glm(FAMILIES.Binomial()), {}),
    "cloglog": ("bad", create_glm(FAMILIES.Binomial(LINKS.CLogLog())), {}),
    "gamma": ("amount", create_glm(FAMILIES.Gamma()), {}),
    "sqrt": ("claims", create_glm(FAMILIES.Poisson(LINKS.Sqrt())), {}),
    "tweedie": ("claims", create_glm(FAMILIES.Tweedie(var_power=1.5)), {}),
    "GEE": ("bad", lambda y, x: sm.GEE(y, x, np.arange(400) // 4, family=FAMILIES.Binomial()), {}),
}


@pytest.fixture(params=["patsy", pytest.param("formulaic", marks=requires("statsmodels", "0.15"))])
def engine(request, monkeypatch):
    if has_version("statsmodels", "0.15"):
        monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)


def assert_matches_enumeration(explainer, predict, data, scale, groups=None, route="linear"):
    """Compare the values of three rows, against a reference of `data[:20]`."""
    rows = data[50:53]
    result = explainer.shap(rows, scale=scale)
    assert result.route == route or scale == "response", result.note
    expected = enumerate_shapley_values(lambda t: np.asarray(predict(t)), rows, data[:20], groups)
    np.testing.assert_allclose(result.values, expected.reshape(result.values.shape), atol=1e-8)
    np.testing.assert_allclose(result.prediction, predict(rows), atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_values_match_enumeration_on_both_scales(name):
    target, model_class, options = MODELS[name]
    results = model_class(TRAIN[target], sm.add_constant(NUMBERS)).fit(**options)
    data = NUMBERS.iloc[:, ::-1]

    def predict(rows, **options):
        return results.predict(rows.assign(const=1.0)[["const", *NUMBERS]].to_numpy(), **options)

    def predict_score(rows):
        if name in ("OLS", "WLS", "GLS", "QuantReg", "RLM"):
            return predict(rows)
        return predict(rows, which="linear") * (-1 if name == "gamma" else 1)

    for is_removed in (False, True):
        if is_removed and name != "GEE":  # for which statsmodels raises an error
            assert len(results.params)  # which stores the names
            results.remove_data()
        explainer = pickle.loads(pickle.dumps(whyso.Explainer(results, data[:20])))
        assert_matches_enumeration(explainer, predict, data, "response")
        assert_matches_enumeration(explainer, predict_score, data, "score")


@pytest.mark.parametrize("has_constant", [False, True])
@pytest.mark.parametrize("prepend", [False, True])
@pytest.mark.parametrize("model_class", [sm.Poisson, sm.NegativeBinomial])
def test_an_array_may_omit_its_constant(model_class, prepend, has_constant):
    design = sm.add_constant(NUMBERS.to_numpy(), prepend)
    results = model_class(TRAIN.claims.to_numpy(), design).fit(disp=0, maxiter=200)
    expected = results.predict(design[:3])
    results.remove_data()
    data = design if has_constant else NUMBERS.to_numpy()
    result = whyso.Explainer(results, data).shap(data[:3])
    assert result.route == "linear"
    np.testing.assert_allclose(np.exp(result.prediction), expected)
    with pytest.raises(ValueError, match="has 2 columns"):
        whyso.Explainer(results, data[:, :2])


def test_names_like_generated_ones_are_matched_after_remove_data():
    data = NUMBERS.set_axis(["x1", "x2", "x3"], axis=1)
    results = sm.OLS(TRAIN.amount, sm.add_constant(data)).fit()
    expected = sm.add_constant(data)[:3] @ results.params
    results.remove_data()
    result = whyso.Explainer(results, data.iloc[:, ::-1]).shap(data[:3])
    np.testing.assert_allclose(result.prediction, expected)


@pytest.mark.parametrize("name", ["OLS", "Logit", "Poisson"])
def test_regularized_fits_are_converted(name):
    target, model_class, options = MODELS[name]
    model = model_class.from_formula(f"{target} ~ {SIMPLE_TERMS}", TRAIN)
    results = model.fit_regularized(alpha=0.2 if name == "OLS" else 5, **options)
    result = whyso.Explainer(results, X[:20]).shap(X[:3])
    assert result.route == "linear"
    assert_matches_enumeration(whyso.Explainer(results, X[:20]), results.predict, X, "response")


@pytest.mark.parametrize(("dtype", "target"), [(object, "bad"), ("category", "grade")])
def test_a_formula_matches_enumeration(engine, dtype, target):
    data = X.astype({"region": dtype}).assign(unused=1.5).set_axis(np.arange(ROW_COUNT) % 7)
    model_class = sm.Logit if target == "bad" else sm.MNLogit
    formula = f"{target} ~ {TERMS.replace('C(cars) + ', '')} + C(cars > 0)"
    results = model_class.from_formula(formula, TRAIN.astype({"region": dtype})).fit(disp=0)
    results.remove_data()
    explainer = pickle.loads(pickle.dumps(whyso.Explainer(results, data[:20])))
    assert_matches_enumeration(explainer, results.predict, data, "response")
    assert_matches_enumeration(
        explainer, lambda t: results.predict(t, which="linear"), data, "score"
    )


@pytest.mark.parametrize(
    ("formula", "groups"),
    [
        ("amount ~ region:C(cars)", None),
        ("bad ~ bs(age, df=3) * C(region, Sum) + cars", None),
        ("grade ~ age * region * cars + np.log(age):Q('debt ratio'):age", None),
        ("amount ~ age * region * cars + I(age / Q('debt ratio')):cars", [[0, 1], [2], [3]]),
    ],
)
def test_interaction_terms_are_exact(formula, groups):
    model_class = {"amount": sm.OLS, "bad": sm.Logit, "grade": sm.MNLogit}[formula.split()[0]]
    results = model_class.from_formula(formula, TRAIN).fit(disp=0)
    options = {} if model_class is sm.OLS else {"which": "linear"}
    named_groups = groups and {"profile": list(X.columns[groups[0]])}
    weights = np.arange(20) % 3
    explainer = whyso.Explainer(results, X[:20], groups=named_groups, weights=weights)
    explainer = pickle.loads(pickle.dumps(explainer))

    def predict(rows):
        return np.asarray(results.predict(rows, **options))

    for method in (explainer.shap, explainer.interactions):
        result, has_pairs = method(X[50:52]), method == explainer.interactions
        assert result.route == "composite" and result.exact, result.note
        expected = enumerate_shapley_values(predict, X[50:52], X[:20], groups, weights, has_pairs)
        np.testing.assert_allclose(result.values, expected, atol=1e-8)


def test_sampled_probabilities_with_interaction_terms_are_within_their_errors():
    results = smf.logit("bad ~ age * region * cars + Q('debt ratio')", TRAIN).fit(disp=0)
    result = whyso.Explainer(results, X).shap(X[:8], scale="response", budget=2000)
    expected = enumerate_shapley_values(lambda t: np.asarray(results.predict(t)), X[:8], X)
    assert result.route == "composite" and compute_relative_error(result.values, expected) < 0.05
    assert np.mean(np.abs(result.values - expected) <= 3 * result.stderr) > 0.9


def test_a_term_that_mixes_columns_is_exact_within_a_group(engine):
    results = smf.ols("amount ~ I(age * (region == 'south')) + cars", TRAIN).fit()
    explainer = whyso.Explainer(results, X[:20], groups={"profile": ["age", "region"]})
    assert_matches_enumeration(explainer, results.predict, X, "score", [[0, 2], [1], [3]])
    explainer = whyso.Explainer(results, X[:20])
    assert_matches_enumeration(explainer, results.predict, X, "score", route="black box")
    assert "I(age * (region" in explainer.shap(X[:1]).note


@pytest.mark.parametrize("term", ["I(age - age.mean())", "I(age > age.median())"])
def test_a_formula_that_depends_on_other_rows_is_refused(term):
    with pytest.raises(ValueError, match="other rows"):
        whyso.Explainer(smf.ols(f"amount ~ {term} + cars", TRAIN).fit(), X)


@pytest.mark.parametrize("column", ["age", "region"])
def test_a_missing_value_in_rows_is_refused(engine, column):
    explainer = whyso.Explainer(smf.ols(f"amount ~ {SIMPLE_TERMS}", TRAIN).fit(), X)
    with pytest.raises(ValueError, match=f"missing.* in .?{column}"):
        explainer.shap(X[:3].assign(**{column: X[column][:3].mask([False, True, False])}))


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("name", ["tweedie", "Poisson", "NegativeBinomialP", "Logit", "cloglog"])
def test_a_training_offset_must_be_declared(name, is_removed):
    target, model_class, options = MODELS[name]
    argument = "exposure" if target == "claims" else "offset"
    results = model_class(TRAIN[target], sm.add_constant(NUMBERS), **{argument: YEARS})
    results = results.fit(**options)
    expected, data = results.predict()[:3], NUMBERS.assign(years=YEARS)
    scores = sm.add_constant(NUMBERS)[:3] @ results.params[:4]
    if is_removed:
        results.remove_data()
    with pytest.raises(ValueError, match=f"fitted with an {argument}"):
        whyso.Explainer(results, data)
    result = whyso.Explainer(results, data[:20], **{argument: "years"}).shap(
        data[:3], scale="response"
    )
    np.testing.assert_allclose(result.prediction, expected)
    result = whyso.Explainer(results, data, trust_inputs=True).shap(data[:3])
    np.testing.assert_allclose(result.prediction, scores)


def test_an_offset_keeps_its_sign_under_a_decreasing_link():
    data = NUMBERS.assign(loading=YEARS / 10)
    model = smf.glm("amount ~ age + cars", TRAIN, family=FAMILIES.Gamma(), offset=data.loading)
    results = model.fit()
    explainer = whyso.Explainer(results, data[:20], offset="loading")

    def predict(rows, **options):
        return results.predict(rows, offset=rows.loading.to_numpy(), **options)

    assert_matches_enumeration(explainer, predict, data, "response")
    assert_matches_enumeration(explainer, lambda t: -predict(t, which="linear"), data, "score")


@pytest.mark.parametrize(
    ("response", "target", "unit"),
    [
        ("np.log(amount)", np.log(TRAIN.amount), "np.log(amount)"),
        ("np.log(amount)", np.log(TRAIN.amount).rename("log amount"), "log amount"),
        ("Q('amount')", TRAIN.amount, "amount"),
        ("I(1 - bad)", 1 - TRAIN.bad, "probability of I(1 - bad) = 1"),
        ("C(bad, levels=[1, 0])", TRAIN.bad, "probability of bad = 1"),
    ],
)
def test_the_unit_names_a_transformed_response(response, target, unit):
    family = FAMILIES.Binomial() if "bad" in response else None
    results = smf.glm(f"{response} ~ age", TRAIN, family=family).fit()
    result = whyso.Explainer(results, X[:20], target[:20]).shap(X[:1], scale="response")
    assert result.unit == unit
    np.testing.assert_allclose(result.prediction, results.predict()[:1])


@pytest.mark.parametrize(("name", "value"), [("intercept", 1.0), ("CONSTANT", 2.0), (None, 2.0)])
def test_a_custom_constant_may_be_omitted(name, value):
    design = NUMBERS.assign(**{str(name): value})
    design, data = (design, NUMBERS) if name else (design.to_numpy(), NUMBERS.to_numpy())
    results = sm.OLS(TRAIN.amount, design).fit()
    result = whyso.Explainer(results, data).shap(data[:3])
    np.testing.assert_allclose(result.prediction, results.predict()[:3])


def test_an_offset_or_an_exposure_does_not_stand_for_both():
    results = smf.poisson("claims ~ age", TRAIN, exposure=YEARS, offset=X.cars / 9).fit(disp=0)
    data = X.assign(years=YEARS, loading=X.cars / 9, total=np.log(YEARS) + X.cars / 9)
    for options in ({"exposure": "years"}, {"offset": "loading"}):
        with pytest.raises(ValueError, match=r"offset \+ log\(exposure\)"):
            whyso.Explainer(results, data, **options)
    result = whyso.Explainer(results, data, offset="total").shap(data[:3])
    np.testing.assert_allclose(np.exp(result.prediction), results.predict()[:3])


@pytest.mark.parametrize(
    ("target", "adverse"),
    [
        ("bad", 1),
        ("outcome", "bad"),
        ("is_bad", True),
        ("C(bad)", 1),
        ("C(outcome, levels=['good', 'bad'])", "bad"),
    ],
)
def test_a_binomial_glm_knows_which_class_it_predicts(engine, target, adverse):
    results = smf.glm(f"{target} ~ {SIMPLE_TERMS}", TRAIN, family=FAMILIES.Binomial()).fit()
    expected = smf.logit(f"bad ~ {SIMPLE_TERMS}", TRAIN).fit(disp=0).predict()[:30]
    result = whyso.Explainer(results, X[:30], output=adverse).shap(X[:30])
    np.testing.assert_allclose(1 / (1 + np.exp(-result.prediction)), expected)


@pytest.mark.parametrize(
    ("labels", "form"),
    [
        ([10, 20, 30], "formula"),
        ([1, 2, 3], "array"),
        (list("abc"), "series"),
        (list("123"), "series"),
    ],
)
def test_a_multinomial_logit_keeps_its_labels(labels, form):
    target = pd.Series(np.array(labels)[TRAIN.grade // 10 - 1], name="y")
    if form == "formula":
        model = smf.mnlogit("y ~ age", X.assign(y=target))
    else:
        endog = np.array(target.tolist()) if form == "array" else target
        model = sm.MNLogit(endog, sm.add_constant(X[["age"]]))
    results = model.fit(disp=0)
    result = whyso.Explainer(results, X[:20], output=labels[2]).shap(X[:3], scale="response")
    np.testing.assert_allclose(result.prediction, results.predict()[:3, 2])


def test_a_model_of_proportions_has_no_classes():
    proportions = 1 / (1 + np.exp(-SCORE))
    results = sm.GLM(proportions, sm.add_constant(NUMBERS), FAMILIES.Binomial()).fit()
    explainer = whyso.Explainer(results, NUMBERS, proportions)
    assert explainer._context.model.classes is None
    assert explainer.shap(NUMBERS[:3]).route == "linear"


def test_a_probit_is_evaluated_as_a_classifier():
    results = smf.probit(f"bad ~ {SIMPLE_TERMS}", TRAIN).fit(disp=0)
    explainer = whyso.Explainer(results, X, TRAIN.bad)
    expected = roc_auc_score(TRAIN.bad, results.predict())
    result = explainer.permutation_importance(metric="roc_auc", repeats=2)
    assert result.baseline == pytest.approx(expected)


def test_the_command_reads_labels_as_in_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = TRAIN.assign(zone=X.cars.map({0: "1", 1: "2", 2: "30"}), is_old=X.age > 50)
    results = smf.logit("bad ~ zone + is_old + np.log(age) * region", data).fit(disp=0)
    expected = results.predict(which="linear")
    results.save("model.pickle", remove_data=True)
    data.to_csv("rows.csv", index=False)
    command = "explain rows.csv --reference rows.csv --model model.pickle --trust-pickle"
    result = CliRunner().invoke(main, [*command.split(), "--out", "out.csv"])
    assert result.exit_code == 0, result.output
    np.testing.assert_allclose(pd.read_csv("out.csv")["_prediction"], expected)


def test_other_models_are_black_boxes():
    results = smf.mixedlm("amount ~ age + cars", TRAIN, groups=TRAIN.region).fit()
    explainer = whyso.Explainer(results, X[:20])
    assert_matches_enumeration(explainer, results.predict, X, "score", route="black box")
