"""A model as a function of finitely many cells, so that a search can cover every possible input.

`parts` splits a model into piecewise constant, linear and opaque parts. `domains` says which values
each column may take, and `precision` in which dtype. `states` finds, by `bisection`, the ranges of
each column that no part tells apart. `leaves` restates the parts as boxes of those states, and
`search` maximises over them. `model` holds all that for `prover`, which moves one column, and for
`extremes`, which moves them all. `linear_terms` and `linear_bounds` cover the linear parts.
"""
