"""Exact Shapley values of games whose value is a product of one factor for each player.

A coalition takes its members' factors x from the explained row, and the others' factors z from the
reference row. Player i's value is (x_i - z_i) times the integral over t from 0 to 1 of the product
of z_j + t (x_j - z_j) over the other players. That is a polynomial of a degree under the number of
players, so Gauss-Legendre quadrature with half as many nodes is exact. A vector holds 8 nodes.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import kernel, to_int64
from whyso.kernels.vectors import FLOAT_LANES, fill_lanes, load_vector, store_vector, sum_lanes


@kernel
def fill_product_values(
    row_factors: Array,
    reference_factors: Array,
    row_blocks: Array,
    block_indices: Array,
    block_weights: Array,
    nodes: Array,
    node_weights: Array,
    buffer: Array,
    out: Array,
) -> None:
    """Write weighted sums of games' values to `out`, which is `row_blocks`' shape × players.

    A block lists reference rows and their weights, and `row_blocks` lists each row's blocks.
    Factors are rows × players, and `buffer` is 2 × players × `FLOAT_LANES`.
    """
    prefixes, sums, player_count = buffer[0], buffer[1], row_factors.shape[1]
    for row in range(len(row_blocks)):
        x = row_factors[row]
        for draw, block in enumerate(row_blocks[row]):
            for j in range(player_count):
                store_vector(sums, j * FLOAT_LANES, 0.0)
            for game, index in enumerate(block_indices[block]):
                z = reference_factors[index]
                for first_node in range(0, len(nodes), FLOAT_LANES):
                    t = load_vector(nodes, first_node)
                    product = load_vector(node_weights, first_node) * block_weights[block, game]
                    for j in range(player_count):
                        difference = x[j] - z[j]
                        store_vector(prefixes, j * FLOAT_LANES, product * difference)
                        product = product * (t * difference + z[j])
                    product = fill_lanes(-1, 1.0)
                    for reversed_index in range(player_count):
                        i = np.uint64(player_count - 1 - reversed_index)  # it cannot wrap around
                        offset = to_int64(i) * FLOAT_LANES
                        term = load_vector(prefixes, offset) * product
                        store_vector(sums, offset, load_vector(sums, offset) + term)
                        product = product * (t * (x[i] - z[i]) + z[i])
            for j in range(player_count):
                out[row, draw, j] = sum_lanes(load_vector(sums, j * FLOAT_LANES))
