"""Compiled numba kernels: arrays in, arrays out. Each module opens with its method.

Terms that all modules share:

- A *player* is a feature (a column or a group of columns) in the Shapley game. Kernels number only
  the players that the trees split on.
- The *reference* is the background data of interventional Shapley values.
- A *slot* is one output of a Shapley kernel: a player or a pair of players (see `accumulator`).
- A *bin* is the rank of a value among its column's thresholds (see `splits`).
- A *mask* is an int64 with one bit, or *lane*, for each of 64 rows (see `vectors`).

Start with `leaf_game`. The Shapley algorithms are in `table_plan` (exact, by table lookup),
`path_traversal` (exact, path-dependent), `symmetric_trees` (exact, for CatBoost's combinations) and
`sampled_traversal` (interventional, sampled).
"""
