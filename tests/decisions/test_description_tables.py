"""A call for a few rows describes its reasons as a large batch does."""

import numpy as np
import pandas as pd
import pytest
from decision_cases import create_applicants
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from whyso import Explainer
from whyso.decisions.reasons import compute, description_tables

TABLE, OUTCOME = create_applicants(600)
TABLE = TABLE.assign(
    a=TABLE.a.where(TABLE.f < 1.3, -999).astype(np.float32),
    b=(2 * TABLE.b).round().where(TABLE.f > -1),
    c=pd.cut(TABLE.c, [-9, -1, 0, 1, 9], labels=list("wxyz")).where(TABLE.f < 2),
    d=(TABLE.d > 0).astype(int),
    e=np.abs(TABLE.e + 0.5),
)
MODEL = make_pipeline(
    make_column_transformer((OrdinalEncoder(), ["c"]), remainder="passthrough"),
    HistGradientBoostingClassifier(max_iter=15, max_depth=3, categorical_features=[0]),
).fit(TABLE, OUTCOME)
EXPLAINER = Explainer(MODEL, TABLE[:400], threads=1)
ROWS = pd.concat([TABLE[400:], TABLE[:12].assign(e=99999.0), TABLE[:12].assign(b=0.25)])
WORDING = {"a": "A", "b": {"low": "Low B", -1: "B is −1"}, "c": {"z": "Z", "other": "C"}}


@pytest.mark.parametrize("settings", [{}, {"wording": WORDING}, {"against": "near_cutoff"}])
def test_looked_up_descriptions_equal_those_of_a_batch(settings, monkeypatch):
    options, hits = {"adverse": "bad", "cutoff": 0.2, "top": 6, "resamples": 0, **settings}, []

    def record_lookup(*arguments):
        descriptions = description_tables.look_up_descriptions(*arguments)
        hits.append(descriptions is not None)
        return descriptions

    expected = EXPLAINER.reasons(ROWS, **options).to_frame()
    monkeypatch.setattr(compute, "look_up_descriptions", record_lookup)
    parts = [EXPLAINER.reasons(ROWS[k : k + 4], **options) for k in range(0, len(ROWS), 4)]
    actual = pd.concat([part.to_frame() for part in parts if len(part)], ignore_index=True)
    columns = ["row", "feature", "value", "text", "state"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    assert 0.3 < np.mean(hits) < 1


def test_an_edited_wording_takes_effect():
    wording = {"c": {"other": "First"}}
    for text in "First", "Second":
        wording["c"]["other"] = text
        result = EXPLAINER.reasons(TABLE[:16], adverse="bad", cutoff=0.2, wording=wording)
        assert text in set(result.to_frame().text)
