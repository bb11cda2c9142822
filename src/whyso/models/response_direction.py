"""Whether a model's response rises or falls with its score, on the reference."""

import numpy as np

from whyso.models import links
from whyso.models.context import Context
from whyso.stats.sampling import select_spaced_indices

SAMPLE_ROWS = 1024


def find_response_direction(context: Context) -> int:
    """Return 1 if the response rises with the score, −1 if it falls, and 0 if it does neither."""
    model = context.model
    if model.outputs.has_identity_link or model.outputs.link is links.LOGIT:
        return 1
    if len(model.classes or ()) > 2:
        return 0
    rows = context.reference.take(select_spaced_indices(len(context.reference), SAMPLE_ROWS))
    responses = model.predict(rows, "response")[np.argsort(model.predict(rows, "score")[:, 0]), 0]
    steps, tolerance = np.diff(responses), 1e-6 * np.abs(responses).max()
    return 1 if (steps >= -tolerance).all() else -1 if (steps <= tolerance).all() else 0
