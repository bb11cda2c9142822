"""Model-agnostic Shapley values and interaction values, from predictions alone.

A row's interventional values are the weighted mean of its *games*, one against each reference row.
A game's *players* are the features on which the two rows differ. A coalition's value is the
prediction for the row that takes its members from the explained row and all else from the reference
row. Costs and budgets count those predictions, or *model rows*.

Where the games are small, `exact` enumerates them. Otherwise `plans` spends a budget on a sample of
games, each with a *design* that lists its coalitions. `games` evaluates them, and `sampled`
combines the results into estimates with standard errors. Where it pays, a `surrogate` with exact
values is subtracted from the model, so that only the residual is sampled.
"""

from whyso.models.blackbox.compute import compute_black_box_attribution, estimate_row_cost

__all__ = ["compute_black_box_attribution", "estimate_row_cost"]
