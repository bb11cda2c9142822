"""Column lineage as whyso computes it, and as measured by changing each column."""

import numpy as np
import pandas as pd

from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter


def measure_sources(pipeline, X):
    """Return, for each output, the columns whose permutation changes it."""

    def transform_table(table):
        output = pipeline[:-1].transform(table.copy())
        output = output.toarray() if hasattr(output, "toarray") else np.asarray(output)
        return pd.DataFrame(output).astype(object).fillna("missing").to_numpy()

    before = transform_table(X)
    sources = [set() for _ in before.T]
    order = np.random.default_rng(1).permutation(len(X))
    for j in range(X.shape[1]):
        changed = X.copy()
        if isinstance(X, pd.DataFrame):
            changed[X.columns[j]] = X.iloc[order, j].array
        else:
            changed[:, j] = X[order, j]
        for k in np.flatnonzero((transform_table(changed) != before).any(axis=0)):
            sources[k].add(j)
    return sources


def compute_sources(pipeline, X):
    """Return each output's lineage among the columns of `X`, and the causes, from five rows."""
    adapter, table = create_adapter(pipeline), validate_table(X).take(slice(0, 5))
    indices, inputs = list(adapter.locate_inputs(table)), adapter.select_inputs(table)
    lineage = adapter.compute_lineage(inputs)
    assert len(lineage) == len(adapter.transform(inputs).names)
    causes = {cause for entry in lineage for cause in entry.causes}
    return [{indices[j] for j in entry.columns} for entry in lineage], causes
