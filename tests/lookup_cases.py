"""A small table with missing values and special codes, and assertions for lookup-table models."""

import joblib
import numpy as np
import pandas as pd
from click.testing import CliRunner
from oracles import compute_relative_error, enumerate_shapley_values

import whyso
from whyso.cli import main

REGIONS = {"north": 0.35, "south": 0.3, "east": 0.29, "west": 0.03, "isle": 0.03}


def create_applicants(row_count=600, seed=0):
    """Return a table, and a continuous target that has interactions."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.normal(size=row_count).round(2),
            "months": rng.choice([-9, -8, *range(12)], row_count),
            "region": rng.choice(list(REGIONS), row_count, p=list(REGIONS.values())),
            "grade": pd.Categorical(rng.choice(list("abc"), row_count), ordered=True),
            "noise": rng.random(row_count).astype(np.float32),
        }
    )
    target = (
        table.income * (1 + (table.region == "north"))
        + np.where(table.months < 0, table.months + 8.5, table.months / 6 - 1)
        + table.region.map({"north": 1, "south": -1, "east": 0.3}).fillna(0)
        + (table.grade.cat.codes - 1) * (0.5 + (table.months > 5))
        + rng.normal(size=row_count)
    ).to_numpy()
    table.loc[(target > 1) & (rng.random(row_count) < 0.2), "income"] = np.nan
    table.loc[rng.random(row_count) < 0.1, "region"] = None
    table.loc[:20, "income"] = np.nan
    return table, target


def create_boundary_rows(table, cuts):
    """Return rows at and beside each of `cuts` (by column), with missing and unseen values."""
    rng, columns = np.random.default_rng(0), {}
    for name, values in cuts.items():
        beside = [np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]
        columns[name] = np.concatenate([*beside, [np.nan, -9, -8, np.inf, -np.inf]])
    columns["region"] = np.array(["north", "isle", "west", "unseen", None, "south", "east"], object)
    row_count = max(100, *map(len, columns.values()))
    rows = table.sample(row_count, replace=True, random_state=0).reset_index(drop=True)
    return rows.assign(**{k: rng.permutation(np.resize(v, row_count)) for k, v in columns.items()})


def assert_exact_values(model, predict, table, route="additive"):
    """Compare values and interactions with enumeration, with weights and with a group."""
    reference, rows = table[10:40], table[18:23]
    weights = np.random.default_rng(0).random(len(reference))
    others = [[j] for j in range(2, table.shape[1])]
    for groups, players in [(None, None), ({"both": list(table)[:2]}, [[0, 1], *others])]:
        explainer = whyso.Explainer(model, reference, weights=weights, groups=groups)
        for method, interactions in [(explainer.shap, False), (explainer.interactions, True)]:
            result = method(rows)
            assert (result.route, result.exact) == (route, True)
            expected = enumerate_shapley_values(
                predict, rows, reference, players, weights, interactions
            )
            np.testing.assert_allclose(result.values, expected, atol=1e-10)


def assert_response_values(model, predict, table):
    """Compare values that are sampled through the link with enumeration."""
    rows = table[18:24]
    result = whyso.Explainer(model, table).shap(rows, scale="response", exact=False, budget=40_000)
    assert (result.route, result.exact) == ("additive", False)
    expected = enumerate_shapley_values(predict, rows, table)
    assert compute_relative_error(result.values, expected) < 0.015


def assert_command_predictions(model, table, expected, directory):
    """Compare the predictions of `whyso explain`, which parses `table` from a file."""
    paths = [str(directory / name) for name in ("rows.csv", "model.pkl", "values.csv")]
    table.to_csv(paths[0], index=False)
    joblib.dump(model, paths[1])
    arguments = ["explain", paths[0], "--reference", paths[0], "--model", paths[1]]
    arguments += ["--trust-pickle", "--out", paths[2]]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    np.testing.assert_allclose(pd.read_csv(paths[2])["_prediction"], expected, atol=1e-6)
