"""Words and image segments: the error beside shap's default explainer, and the time beside lime.

Exact values are enumerated, on inputs of 16 parts. shap gets as many model calls as whyso made.
"""

from math import comb

import numpy as np
import shap
from lime.lime_image import LimeImageExplainer
from lime.lime_text import LimeTextExplainer
from skimage.data import astronaut
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from timing import compute_relative_error, create_row, time_call

import whyso

PART_COUNT, INPUT_COUNT = 16, 5
MASKS = (np.arange(2**PART_COUNT)[:, None] >> np.arange(PART_COUNT) & 1).astype(bool)
BLOCKS = np.arange(PART_COUNT).reshape(4, 4).repeat(2, 0).repeat(2, 1)
RNG = np.random.default_rng(0)
VOCABULARY = np.array([f"word{index}" for index in range(300)])


class CountedModel:
    def __init__(self, function):
        self.function, self.call_count = function, 0

    def __call__(self, inputs):
        self.call_count += len(inputs)
        return self.function(inputs)


def enumerate_values(predictions):
    """Return the Shapley values, given a prediction for each of `MASKS`."""
    weights = np.array([1 / PART_COUNT / comb(PART_COUNT - 1, k) for k in range(PART_COUNT)])
    values = []
    for index in range(PART_COUNT):
        without = np.flatnonzero(~MASKS[:, index])
        gains = predictions[without + 2**index] - predictions[without]
        values.append(weights[MASKS[without].sum(axis=1)] @ gains)
    return values


def fit_text_model():
    effects = RNG.normal(size=len(VOCABULARY))
    draws = RNG.integers(len(VOCABULARY), size=(3000, PART_COUNT))
    texts = [" ".join(VOCABULARY[row]) for row in draws]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    return model.fit(texts, effects[draws].sum(axis=1) + RNG.logistic(size=3000) > 0)


def compare_text_errors(model):
    values = []
    for _ in range(INPUT_COUNT):
        words = RNG.choice(VOCABULARY, PART_COUNT, replace=False)
        predict = CountedModel(lambda texts: model.predict_proba(list(texts))[:, 1])
        text, masker = " ".join(words), shap.maskers.Text(r"\W+")
        own = whyso.explain_text(predict, text).values
        peer = shap.Explainer(predict, masker)([text], max_evals=predict.call_count, silent=True)
        exact = enumerate_values(predict([" ".join(words[mask]) for mask in MASKS]))
        values.append((own, peer.values[0], exact))
    return create_error_row("Error of 16 words, TF-IDF", values)


def compare_image_errors(model, images):
    values = []
    for image in images[:INPUT_COUNT]:
        label = model.predict(image.reshape(1, -1))[0]
        predict = CountedModel(lambda x, k=label: model.predict_proba(x.reshape(len(x), -1))[:, k])
        own = whyso.explain_image(predict, image, BLOCKS, fill=0).values
        # shap masks pixels, so it gets a 4 × 4 image of ones, whose pixels stand for the blocks.
        explainer = shap.Explainer(
            lambda x, f=predict, i=image: f(x.reshape(len(x), -1)[:, BLOCKS] * i),
            shap.maskers.Image(np.zeros((4, 4, 1))),
        )
        peer = explainer(np.ones((1, 4, 4, 1)), max_evals=predict.call_count, silent=True)
        values.append(
            (own, peer.values.ravel(), enumerate_values(predict(MASKS[:, BLOCKS] * image)))
        )
    return create_error_row("Error of 16 segments, digits", values)


def create_error_row(name, values):
    own, peer, exact = np.swapaxes(values, 0, 1)
    errors = [100 * compute_relative_error(each, exact) for each in (own, peer)]
    return create_row(name, *errors, "shap", 2, "%")


def compare_times(name, run_whyso, run_lime):
    """Yield a row for each method. Both libraries use their default numbers of samples."""
    peer_seconds = time_call(run_lime, 1)[0]
    for method in "shap", "lime":
        seconds = time_call(lambda method=method: run_whyso(method), 1)[0]
        yield create_row(f"{name}, {method}", seconds, peer_seconds, "lime", 1)


def run_benchmarks(threads):
    text_model, digits = fit_text_model(), load_digits()
    network = MLPClassifier(max_iter=100, random_state=0).fit(digits.data, digits.target)
    yield compare_text_errors(text_model)
    yield compare_image_errors(network, digits.images)
    for word_count in 30, 150:
        text = " ".join(RNG.choice(VOCABULARY, word_count))
        yield from compare_times(
            f"A text of {word_count} words",
            lambda method, text=text: whyso.explain_text(text_model, text, method),
            lambda text=text: LimeTextExplainer().explain_instance(text, text_model.predict_proba),
        )
    photo = astronaut()[::4, ::4]

    def predict_photos(photos):
        return network.predict_proba(photos[:, ::16, ::16, 0].reshape(len(photos), -1) / 16)

    yield from compare_times(
        "A 128 × 128 photo",
        lambda method: whyso.explain_image(predict_photos, photo, method=method),
        lambda: LimeImageExplainer().explain_instance(photo, predict_photos, top_labels=1),
    )
