"""The black-box estimator's error beside shap's and shapiq's, at equal model rows.

All explain the same rows against the same reference. Every row that whyso sends to the model is
counted, its one-off pass over the reference included, and each peer gets that many. A peer is
scored at the best of its settings, chosen in hindsight. Independent code gives the truth.
"""

import logging
import warnings
from functools import partial
from math import comb

import numpy as np
from fitted import encode_categories
from model_rows import CountingModel
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from timing import compute_relative_error, create_row

import whyso
from whyso.datasets import load_census

EXPLAINED_ROWS = 12
SMALL_REFERENCE_ROWS = 100  # the size that shap recommends
GROUND_TRUTH_ROWS = 1_700_000  # model rows for each explained row
TARGET_RATIO = 2.0


def fit_network(network_class, table, target):
    table = StandardScaler().fit_transform(np.ascontiguousarray(table))
    network = network_class(hidden_layer_sizes=(64, 32), max_iter=20, random_state=0)
    return CountingModel(network.fit(table, target)), table


def generate_cases():
    census, income = load_census()
    census = encode_categories(census)
    yield "Census, 14 features", *fit_network(MLPClassifier, census, income), 25_000
    synthetic = make_classification(8000, 60, n_informative=30, random_state=0)
    yield "60 features", *fit_network(MLPClassifier, *synthetic), 30_000


def evaluate_coalitions(model, row, reference, coalitions):
    """Return the value of each coalition: the mean prediction over the reference."""
    batches = np.array_split(coalitions, -(-len(coalitions) * len(reference) // 20_000))
    masked = (np.where(batch[:, None], row, reference).reshape(-1, len(row)) for batch in batches)
    return np.concatenate([model(rows).reshape(-1, len(reference)).mean(axis=1) for rows in masked])


def compute_ground_truth(model, row, reference, rng):
    """Return the Shapley values of `row` against `reference`.

    They are exact if that fits in GROUND_TRUTH_ROWS, and else from antithetic permutations.
    """
    width = len(row)
    if 2**width * len(reference) <= GROUND_TRUTH_ROWS:
        members = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(bool)
        size_weights = np.array([1 / (width * comb(width - 1, s)) for s in range(width)] + [0])
        sizes = members.sum(axis=1, keepdims=True)
        weights = np.where(members, size_weights[sizes - 1], -size_weights[sizes])
        return evaluate_coalitions(model, row, reference, members) @ weights
    repeats = round(GROUND_TRUTH_ROWS / (2 * width * len(reference)))
    replacements, total = np.tile(reference, (repeats, 1)), np.zeros(width)
    for batch in np.array_split(replacements, -(-len(replacements) * width // 10_000)):
        forward = rng.random(batch.shape).argsort(axis=1)
        for permutation in (forward, width - 1 - forward):
            coalitions = permutation[:, None] < np.arange(width + 1)[:, None]
            outputs = model(np.where(coalitions, row, batch[:, None]).reshape(-1, width))
            marginals = np.diff(outputs.reshape(len(batch), -1), axis=1)
            total += np.take_along_axis(marginals, permutation, axis=1).sum(axis=0)
    return total / (2 * len(replacements))


def run_shap_kernel(model, row, reference, coalitions, seed):
    import shap

    np.random.seed(seed)  # noqa: NPY002 - shap draws from the global generator
    explainer = shap.KernelExplainer(model, reference)
    return explainer.shap_values(row, nsamples=coalitions, l1_reg=0, silent=True)


def run_shap_permutation(model, row, reference, coalitions, seed):
    import shap

    masker = shap.maskers.Independent(reference, max_samples=len(reference))
    explainer = shap.PermutationExplainer(model, masker, seed=seed)
    max_evals = -(-coalitions // (2 * len(row) + 1)) * (2 * len(row) + 1)  # in its favour
    return explainer(row[None], max_evals=max_evals, silent=True).values[0]


def run_shapiq(name, options, model, row, reference, coalitions, seed):
    import shapiq.approximator

    method = getattr(shapiq.approximator, name)(len(row), random_state=seed, **options)
    values = method.approximate(coalitions, partial(evaluate_coalitions, model, row, reference))
    return np.array([values[(j,)] for j in range(len(row))])


PEERS = [
    ("shap Kernel", run_shap_kernel),
    ("shap Permutation", run_shap_permutation),
    *(
        (f"shapiq {name}", partial(run_shapiq, name, options))
        for name, options in [
            ("KernelSHAP", {"pairing_trick": True}),
            ("LeverageSHAP", {}),
            ("OddSHAP", {}),
            ("OddSHAP", {"interaction_factor": 4}),
            ("RegressionMSR", {"index": "SV"}),
        ]
    ),
]


def compute_peer_errors(model, rows, reference, row_budget, expected):
    """Return each peer's lowest error within `row_budget`, over samples of the reference."""
    rng, errors = np.random.default_rng(1), {}
    sizes = (50, 100, 200, 400, 800) if len(reference) > SMALL_REFERENCE_ROWS else (len(reference),)
    for size in sizes:
        coalitions = -(-row_budget // size)
        if coalitions < 2 * rows.shape[1]:
            continue
        samples = [rng.choice(reference, size, replace=False) for _ in rows]
        for name, peer in PEERS:
            values = [peer(model, row, samples[i], coalitions, i) for i, row in enumerate(rows)]
            errors[name] = min(errors.get(name, np.inf), compute_relative_error(values, expected))
    return errors


def compare_errors(title, model, table, budget):
    rng = np.random.default_rng(0)
    rows, rest = np.split(rng.permutation(table), [EXPLAINED_ROWS])
    for reference in (rest[:SMALL_REFERENCE_ROWS], rest):
        expected = np.array([compute_ground_truth(model, row, reference, rng) for row in rows])
        model.row_count = 0
        whyso_error = compute_relative_error(
            whyso.Explainer(model, reference).shap(rows, budget=budget).values, expected
        )
        row_budget = -(-model.row_count // len(rows))
        errors = compute_peer_errors(model, rows, reference, row_budget, expected)
        best = min(errors, key=errors.get)
        name = f"{title}, {len(reference):,} reference rows, {row_budget:,} model rows each"
        yield create_row(name, 100 * whyso_error, 100 * errors[best], best, TARGET_RATIO, "% error")


def run_benchmarks(threads):
    """Errors and model rows do not depend on `threads`."""
    logging.getLogger("shap").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # short training runs, and the peers' advice
        for case in generate_cases():
            yield from compare_errors(*case)
