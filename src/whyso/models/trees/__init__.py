"""The backend for tree ensembles of every library, built on `whyso.kernels`.

`ensemble` and `binning` pack a converted model for the kernels, and `scoring` predicts with it. For
Shapley values, `engine_selection` assigns each tree to an engine (`tables`, `path` or `sampled`),
`execution_plan` runs one output's engines, and `attribution` assembles the result.

A *feature* is one of the user's columns or column groups. The kernels number only the features that
the trees split on, and call those *players*; this package calls them *used features*.
"""
