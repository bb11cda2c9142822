"""The forms of `by`, which `group_gap` and `evaluate_performance` share."""

import numpy as np
import pandas as pd
import pytest

from whyso import Explainer
from whyso.decisions.sample_columns import read_sample_columns

TABLE = pd.DataFrame({"x": np.arange(10.0), "sex": list("fm") * 5})
DATA, HOLDOUT = TABLE[:6], TABLE[6:]
SEXES = {"data": list("fmfmfm"), "holdout": list("fmfm")}


def read_columns(by, table=TABLE):
    holdout = table[6:], np.arange(4)
    explainer = Explainer(lambda rows: rows.iloc[:, 0], table[:6], holdout=holdout)
    return [
        (label, index, {sample: series.tolist() for sample, series in values.items()})
        for label, index, values in read_sample_columns(explainer._context, by, "by")
    ]


@pytest.mark.parametrize(
    "by", ["sex", ["sex", "sex"], DATA["sex"], DATA[["sex"]], (DATA["sex"], HOLDOUT["sex"])]
)
def test_a_name_and_a_copy_both_give_the_column(by):
    assert read_columns(by) == [("sex", 1, SEXES)]


@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_values_cover_the_samples_that_they_are_given_for(container):
    data, holdout = map(container, SEXES.values())
    assert (
        read_columns((data, holdout)) == read_columns([data, holdout]) == [("group", None, SEXES)]
    )
    assert read_columns(data) == [("group", None, {"data": SEXES["data"]})]
    assert read_columns({"holdout": holdout}) == [("group", None, {"holdout": SEXES["holdout"]})]


def test_holdout_values_that_differ_from_their_column_are_kept():
    actual = read_columns((DATA["sex"], pd.Series(list("mmmm"), HOLDOUT.index, name="sex")))
    assert actual == [("sex", None, SEXES | {"holdout": list("mmmm")})]


def test_two_names_of_a_multi_index_are_no_pair_of_values():
    names = [("loan", "x"), ("person", "sex")]
    table = TABLE.set_axis(pd.MultiIndex.from_tuples(names), axis=1)
    assert [index for _, index, _ in read_columns(names, table)] == [0, 1]
    assert [index for _, index, _ in read_columns(names[1], table)] == [1]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("sexx", "Did you mean 'sex'"),
        (HOLDOUT["sex"], "4 values for 6 rows of `data`.*a pair"),
        ({"sex": DATA["sex"]}, "the samples are"),
        ((DATA, HOLDOUT["sex"]), "different numbers of columns"),
    ],
)
def test_invalid_values_raise(by, message):
    with pytest.raises(ValueError, match=message):
        read_columns(by)
