"""Words and image segments, against enumeration and closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from library_versions import requires
from oracles import enumerate_shapley_values
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline

import whyso

TEXTS = ["steady job small loan", "not late at all", "late on rent", "no job need cash"]
LABELS = ["paid", "paid", "default", "default"]
BLOCKS = np.array([[7, 7, 3], [9, 9, 3], [9, 0, 0], [5, 5, 0]])


def enumerate_parts(predict_mask, count):
    def predict(masks):
        return np.array([predict_mask(mask > 0) for mask in np.asarray(masks)])

    return enumerate_shapley_values(predict, np.ones((1, count)), np.zeros((1, count)))[0].ravel()


def count_characters(texts):
    return [len(text) for text in texts]


def test_a_short_text_matches_enumeration():
    def score(text):  # it sees the spaces and the order
        return ("not late" in text) * len(text) + text.endswith("late") + text.startswith("very")

    words = np.array(["not", "very", "late", "today"])
    result = whyso.explain_text(lambda texts: list(map(score, texts)), " ".join(words))
    assert (result.features, result.exact) == (words.tolist(), True)
    expected = enumerate_parts(lambda mask: score(" ".join(words[mask])), 4)
    assert result.values == pytest.approx(expected)
    assert result.base + result.values.sum() == pytest.approx(result.prediction)


@pytest.mark.parametrize("method", ["shap", "lime"])
def test_a_bag_of_words_gets_each_coefficient_times_its_count(method):
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)
    coefficients = dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True))
    text = f"Late, late and unknown: {'; '.join(TEXTS)}."
    result = whyso.explain_text(model.decision_function, text, method)
    words = text.replace(",", "").replace(";", "").rstrip(".").replace(":", "").split()
    expected = [coefficients.get(w.lower(), 0) * words.count(w) for w in result.features]
    assert len(expected) > 12 and result.values == pytest.approx(expected, abs=1e-9)
    assert result.to_frame()["value"]["unknown"] == 0
    assert result.base == pytest.approx(model[1].intercept_[0])


def test_sampled_values_are_repeatable_and_within_their_errors():
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=30)).fit(TEXTS, LABELS)
    text = "steady job small loan not late at all on rent need cash"
    exact = whyso.explain_text(model, text, output="default", budget=2**12)
    assert exact.prediction == pytest.approx(model.predict_proba([text])[0, 0])
    runs = [whyso.explain_text(model, text, output="default", budget=600, seed=s) for s in range(8)]
    z_scores = np.array([(run.values - exact.values) / run.stderr for run in runs])
    assert 0.6 < np.sqrt(np.mean(z_scores**2)) < 1.6
    again = whyso.explain_text(model, text, output="default", budget=600)
    assert np.array_equal(again.values, runs[0].values)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I've $5,000.50, ok?", ["I've", "5,000.50", "ok"]),
        ("信用很好 ok👍", ["信", "用", "很", "好", "ok", "👍"]),
        ("मेरी नौकरी", ["मेरी", "नौकरी"]),
        ("ok👍🏽", ["ok", "👍🏽"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        (" a\tb \n", ["a", "b"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    result = whyso.explain_text(count_characters, text, mask="?")
    assert (result.features, result.prediction) == (words, len(text))
    assert result.values == pytest.approx([len(word) - 1 for word in words])
    assert whyso.explain_text(count_characters, text).prediction == len(text)


@pytest.mark.parametrize(
    ("text", "mask", "expected"),
    [
        ("late😀 rent", "", "late rent"),
        ("late😀rent", "", "late rent"),
        ("late😀rent", "UNK", "late UNK rent"),
        ("好😀 好", "", "好 好"),
        ("好😀好", "", "好好"),
    ],
)
def test_masking_a_part_does_not_join_its_neighbours(text, mask, expected):
    result = whyso.explain_text(lambda texts: np.isin(texts, [expected]) * 1.0, text, mask=mask)
    assert result.to_frame()["value"]["😀"] < 0


def test_a_classifier_is_explained_by_its_classes_and_never_by_its_labels():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)
    result = whyso.explain_text(model.predict_proba, TEXTS[2], output="default")
    assert result.prediction == pytest.approx(model.predict_proba(TEXTS[2:3])[0, 0])
    assert "by the surrogate" in repr(whyso.explain_text(model, TEXTS[2], "lime"))
    model = make_pipeline(CountVectorizer(), RidgeClassifier()).fit(TEXTS, [0, 1, 2, 2])
    with pytest.raises(TypeError, match="Pass its `decision_function`"):
        whyso.explain_text(model, TEXTS[2])


def test_highlighted_text_stays_text():
    text = "<script>alert('$1 to $2')</script>"
    result = whyso.explain_text(count_characters, text, pattern=r"\S+")
    assert "<script" not in result._repr_html_() and "&lt;script&gt;" in result.to_html()
    ax = result.plot()
    ax.figure.draw_without_rendering()
    assert set(text.split()) <= {label.get_text() for label in ax.texts}


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pytest.param(pl.DataFrame, marks=requires("sklearn", "1.4"))],
    ids=["pandas", "polars"],
)
def test_a_tables_text_column_is_split_with_the_other_columns_fixed(convert):
    table = convert({"amount": [1.0, 2.0, 4.0, 3.0], "note": TEXTS})
    steps = make_column_transformer((TfidfVectorizer(), "note"), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(table, LABELS)
    explainer, words = whyso.Explainer(model, table), np.array(TEXTS[2].split())

    def predict_mask(mask):
        row = convert({"amount": [4.0], "note": [" ".join(words[mask])]})
        return model.decision_function(row)[0]

    result = explainer.explain_text(table[2:3], "note")
    assert result.values == pytest.approx(enumerate_parts(predict_mask, 3))
    assert result.prediction == pytest.approx(explainer.shap(table[2:3]).prediction[0])
    assert result.unit.startswith("log-odds")
    with pytest.raises(ValueError, match="Name a column of free text"):
        explainer.explain_text(table[2:3], "amount")


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)], ids=["grey", "one", "RGB", "RGBA"])
def test_an_image_matches_enumeration(channels):
    image = np.random.default_rng(0).integers(256, size=(4, 3, *channels), dtype=np.uint8)
    ids, fill = np.unique(BLOCKS), image.mean(axis=(0, 1)).round().astype(np.uint8)

    def predict(images):
        assert images.dtype == np.uint8 and images.shape[1:] == image.shape
        flat = images.reshape(len(images), 12, -1).sum(axis=2) / 255
        return flat[:, 0] * flat[:, 2] * flat[:, 3] + np.sin(flat[:, 7])

    def predict_mask(mask):
        masked = image.copy()
        masked[np.isin(BLOCKS, ids[~mask])] = fill
        return predict(masked[None])[0]

    result = whyso.explain_image(predict, image, BLOCKS)
    assert result.features == ids.tolist() and result.to_frame()["value"][5] == 0
    assert result.values == pytest.approx(enumerate_parts(predict_mask, 5))
    assert result.plot().images[1].get_array()[1, 0] == result.values[-1]


@pytest.mark.parametrize("channels", [(), (4,)], ids=["grey", "RGBA"])
@pytest.mark.parametrize("method", ["shap", "lime"])
def test_found_segments_of_a_linear_model_get_their_own_sums(method, channels):
    image = np.random.default_rng(0).random((4, 4, *channels)).repeat(5, 0).repeat(5, 1)

    def predict(images):
        totals = images.reshape(len(images), -1).sum(axis=1)
        return np.column_stack([totals, -totals])

    result = whyso.explain_image(predict, image, 16, method, fill=0)
    expected = [image[result.segments == index].sum() for index in result.features]
    assert len(expected) > 4 and result.select(output=1).values == pytest.approx(
        -np.array(expected)
    )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([""], {}, "no word"),
        ([" ?! "], {}, "no word"),
        ([["a"]], {}, "Pass one string"),
        (["a"], {"pattern": "("}, "`pattern`"),
        (["a", "tree"], {}, "`method`"),
        ([" ".join(map(str, range(2001)))], {}, "the limit is 2,000"),
        ([np.zeros((3, 8, 8))], {}, "up to 4 channels"),
        ([np.full((2, 2), np.nan)], {}, "missing or infinite"),
        ([np.zeros((2, 2)), BLOCKS], {}, "an integer id for each pixel"),
        ([np.zeros((2, 2), np.uint8)], {"fill": -1}, "cannot hold"),
        ([np.zeros((2, 2))], {"fill": [1, 2, 3]}, "`fill` must be"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    explain = whyso.explain_image if np.ndim(arguments[0]) > 1 else whyso.explain_text
    with pytest.raises((ValueError, TypeError), match=message):
        explain(count_characters, *arguments, **options)
