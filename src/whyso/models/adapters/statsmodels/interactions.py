"""A patsy formula's interaction terms, as products of factors that are evaluated separately."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyso.data.arrays import Floats


def create_factor_spec(spec: Any, terms: Sequence[Any]) -> Any:
    """Return a `DesignInfo` with a term for each factor of `terms`, and one-hot categories."""
    from patsy import ContrastMatrix, DesignInfo, SubtermInfo, Term

    infos = {factor: spec.factor_infos[factor] for term in terms for factor in term.factors}
    codings: OrderedDict[Any, list[Any]] = OrderedDict()
    names: list[str] = []
    for factor, info in infos.items():
        width = info.num_columns or len(info.categories)
        suffixes = [f"[{index}]" for index in range(width)]
        is_categorical = info.type == "categorical"
        contrasts = {factor: ContrastMatrix(np.eye(width), suffixes)} if is_categorical else {}
        codings[Term([factor])] = [SubtermInfo([factor], contrasts, width)]
        names += [factor.name() + suffix for suffix in suffixes]
    return DesignInfo(names, infos, codings)


def iter_products(spec: Any, term: Any, coefficients: Floats) -> Iterator[tuple[list[str], Floats]]:
    """Yield the factor names and `Product.coefficients` of each of a term's subterms.

    `coefficients` is the term's design columns × raw scores.
    """
    for subterm in spec.term_codings[term]:
        tensor, coefficients = np.split(coefficients, [subterm.num_columns])
        codings = [
            subterm.contrast_matrices[factor].matrix
            if factor in subterm.contrast_matrices
            else np.eye(spec.factor_infos[factor].num_columns)
            for factor in subterm.factors
        ]
        # In the design matrix, the first factor's columns vary fastest.
        tensor = tensor.reshape(*(c.shape[1] for c in codings), tensor.shape[1], order="F")
        for axis, coding in enumerate(codings):
            tensor = np.moveaxis(np.tensordot(coding, tensor, (1, axis)), 0, axis)
        yield [factor.name() for factor in subterm.factors], tensor
