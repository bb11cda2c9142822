"""Jobs past a limit are refused before the model works, and ids cost no more than their rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import whyso


class CountingModel:
    rows = 0

    def __call__(self, table):
        self.rows += len(table)
        return table["a"] * table["b"] + (table["id"] == "k1")


def create_id_explainer(count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"])
    data["id"] = pd.Categorical([f"k{k}" for k in range(count)])
    model = CountingModel()
    return whyso.Explainer(model, data, data["a"], threads=1), model, data


TOO_LARGE = {
    "points": lambda ex: ex.pdp("a", grid=2001),
    "endless grid": lambda ex: ex.ale("a", grid=range(10**12)),
    "pair": lambda ex: ex.pdp(("a", "b"), grid=201),
    "curves": lambda ex: ex.ice("a", {"a": np.zeros(300_000), "b": 0, "id": "k1"}, grid=2000),
    "steps": lambda ex: ex.what_if("a", steps=range(1001)),
    "samples": lambda ex: ex.lime(samples=10**9),
    "repeats": lambda ex: ex.permutation_importance(repeats=10**9),
    "leaves": lambda ex: ex.surrogate(leaves=65),
    "segments": lambda ex: ex.segments(count=31),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_oversized_request_raises_before_any_prediction(name):
    explainer, model, _ = create_id_explainer(2500)
    model.rows = 0
    with pytest.raises(ValueError, match=r"Pass|must be"):
        TOO_LARGE[name](explainer)
    assert model.rows < 10  # those that show that the model is unchanged


def test_interactions_too_large_for_memory_are_refused():
    explainer = whyso.Explainer(lambda x: x[:, 0], np.zeros((100, 5000)))
    with pytest.raises(ValueError, match="19 GB, and the limit is 8 GB"):
        explainer.interactions()


def test_a_black_box_too_wide_to_pair_is_refused_even_for_one_row():
    data = np.random.default_rng(0).normal(size=(3, 1001))
    with pytest.raises(ValueError, match=r"1,001 features.*is 1,000"):
        whyso.Explainer(lambda x: x[:, 0], data).interactions(data[:1])


ON_IDS = {
    "pdp": lambda ex, rows: ex.pdp("id"),
    "ice": lambda ex, rows: ex.ice("id", rows),
    "ale": lambda ex, rows: ex.ale("id"),
    "lime": lambda ex, rows: ex.lime(rows, samples=200),
    "what_if": lambda ex, rows: ex.what_if("id", "k1"),
    "permutation": lambda ex, rows: ex.permutation_importance(repeats=2),
    "strength": lambda ex, rows: ex.interaction_strength(max_rows=30),
    "surrogate": lambda ex, rows: ex.surrogate(),
    "levels": lambda ex, rows: ex.shap(rows).importance(by="level"),
}


@pytest.mark.parametrize("name", ON_IDS)
def test_cost_is_linear_in_rows_with_a_unique_level_per_row(name):
    costs = []
    for count in (100, 500, 2000):  # the first imports what the method needs
        explainer, model, data = create_id_explainer(count)
        model.rows = 0
        if costs:
            tracemalloc.start()
        ON_IDS[name](explainer, data[:2])
        costs.append(np.array([model.rows, tracemalloc.get_traced_memory()[1]]))
        tracemalloc.stop()
    assert (costs[2] < 8 * costs[1]).all()  # a square would be 16 times as much
