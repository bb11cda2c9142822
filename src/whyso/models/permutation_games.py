"""A sample of games, as `kernels.permutation_games` describes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Ints, concatenate_ranges


class PermutationGames(NamedTuple):
    row_indices: Ints
    reference_indices: Ints
    permutations: Array  # games × players, uint16; a game's first `size` entries are valid
    sizes: Ints
    starts: Ints  # games + 1
    column_players: Ints  # the player of each column; the number of players for an unused column

    @property
    def coalition_count(self) -> int:
        """The number of proper coalitions in each direction."""
        return int(self.starts[-1])

    def compute_ranks(self, games: Ints, width: int) -> Array:
        """Return each player's index in the permutations of `games` (players + 1 × `width`).

        A player that is not in a game gets the largest number of the unsigned type.
        """
        from whyso.kernels.permutation_games import fill_ranks

        player_count = self.permutations.shape[1]
        dtype = np.min_scalar_type(player_count)
        ranks = np.full((player_count + 1, width), np.iinfo(dtype).max, dtype)
        fill_ranks(self.permutations, self.sizes, games, ranks)
        return ranks

    def list_coalitions(self, game_slice: slice) -> tuple[Ints, Bools]:
        """Return each coalition's game, and its mask of columns: all forward, then all reverse."""
        counts, games = np.diff(self.starts)[game_slice], np.arange(len(self.sizes))[game_slice]
        ranks = self.compute_ranks(games, len(games))[self.column_players].repeat(counts, axis=1)
        is_member = ranks <= concatenate_ranges(counts).astype(ranks.dtype)
        return np.tile(games.repeat(counts), 2), np.hstack([is_member, ~is_member]).T
