"""Path-dependent TreeSHAP for trees of any depth, by Gauss–Legendre quadrature.

As in TreeSHAP, each player on the path to a node has a *zero fraction* z, the product of its edges'
cover fractions, and a *one fraction* o, which is 1 if the row follows all of its edges and else 0.
TreeSHAP extends and unwinds a polynomial in these. This kernel evaluates an integral instead. With

    u = z + t(o − z)    and    g = (o − z) / u,

a player's Shapley value is a leaf's value times the integral of g ∏u over t from 0 to 1, where the
product runs over the path's players. An interaction value has the g of both players. The integrand
is a polynomial in t, so quadrature is exact, with eight points in a vector.

A row is *active* at a split if its o for the split's player is still 1. Two changes make the
other rows cost nothing:

- Each row carries ∏(u / z), which a split changes only if the row is active. ∏z is common to all.
- The sum over leaves is rewritten as a sum over splits. A split's *term* is the change in the mean
  leaf value from its node to the row's child, times ∏u with t × o in place of its own player's u.

One depth-first traversal serves a block of rows, and adds each term to its row's running total. An
edge credits its player with the growth of that total below it, times the change in its g, so
repeated splits on one player telescope.

Eight points are exact for 16 players. Terms with more are left to further *passes*, which share a
larger rule and visit only the nodes above those terms.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array, allocate_aligned_zeros
from whyso.kernels.accumulator import get_slot
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.index_lists import GROUP_SIZE, append_selected, compare_gathered
from whyso.kernels.nodes import PackedForest
from whyso.kernels.splits import is_left
from whyso.kernels.vectors import (
    FLOAT_LANES,
    add_halves,
    fill_lanes,
    load_vector,
    store_vector,
    sum_lanes,
)

MAX_BLOCK_ROWS = 256
MAX_BLOCK_VECTORS = 2**16  # rows × (levels + players); a very deep or wide tree gets smaller blocks
MIN_ZERO_FRACTION = 1e-20  # keeps u / z finite below a node without cover
PARTIAL_SUMS = FLOAT_LANES // 2  # a sum over points is completed only once for each block

# A player's z, and the flat range of `Workspace.lists` that holds the rows whose o is 1.
PLAYER = np.dtype([("z", "f8"), ("start", "i8"), ("count", "i8")])
# An inner node on the current path. `child` is its child on that path, or else the node itself.
# `left_count` of its active rows go left, and `probability` is ∏z. The rest saves its `PLAYER`.
FRAME = np.dtype(
    [("node", "i8"), ("child", "i8"), ("left_count", "i8"), ("probability", "f8"), *PLAYER.descr]
)
# A node's mean leaf value, and whether the current pass has a term at it, and at or below it.
SUBTREE = np.dtype([("mean", "f8"), ("has_term", "?"), ("is_visited", "?")], align=True)
# One traversal of each tree, for the terms of `min_players` to `max_players` players.
PASS = np.dtype(
    [
        ("points", "f8", FLOAT_LANES),
        ("weights", "f8", FLOAT_LANES),
        ("min_players", "i8"),
        ("max_players", "i8"),
    ]
)


class Game(NamedTuple):
    forest: PackedForest
    values: Array  # for each node
    covers: Array  # for each node, its fraction of its parent's cover
    player_counts: Array  # for each node, the number of distinct players above it
    interactions: bool


class Workspace(NamedTuple):
    stack: Array  # a FRAME for each level
    players: Array  # of PLAYER
    subtrees: Array  # a SUBTREE for each node of the current tree
    lists: Array  # all rows, then for each level the active rows that go left, and that go right
    rows: Array  # rows × 2 × points: ∏(u / z), and the sum of the terms so far
    saved_products: Array  # levels × active rows × points: ∏(u / z) above each level
    credits: Array  # players × rows × PARTIAL_SUMS
    # These are only for interaction values.
    edge_credits: Array  # active rows × points
    one_fractions: Array  # players × rows
    other_g: Array  # 2 × points: another player's g, for each o
    path_players: Array  # the distinct players above the current node


def allocate_workspace(
    max_depth: int, max_nodes: int, player_count: int, row_count: int, interactions: bool
) -> Workspace:
    """Return the working arrays for `row_count` rows, which are divided into equal blocks."""
    max_rows = int(np.clip(MAX_BLOCK_VECTORS // (max_depth + player_count), 16, MAX_BLOCK_ROWS))
    block_rows = -(-row_count // -(-row_count // max_rows))
    lists = np.zeros((2 * max_depth + 1, block_rows + GROUP_SIZE), np.uint16)
    lists[0, :block_rows] = np.arange(block_rows)

    def allocate_floats(*shape: int) -> Array:
        return allocate_aligned_zeros(math.prod(shape), np.float64).reshape(shape)

    return Workspace(
        np.empty(max_depth, FRAME),
        np.empty(player_count, PLAYER),
        np.empty(max_nodes, SUBTREE),
        lists,
        allocate_floats(block_rows, 2, FLOAT_LANES),
        allocate_floats(max_depth, block_rows, FLOAT_LANES),
        allocate_floats(player_count, block_rows, PARTIAL_SUMS),
        np.empty((block_rows, FLOAT_LANES)),
        np.ones((player_count if interactions else 0, block_rows), np.uint8),
        np.empty((2, FLOAT_LANES)),
        np.empty(max_depth, np.int64),
    )


@kernel
def compute_path_values(
    game: Game,
    trees: Array,
    passes: Array,
    bins: Array,
    first_row: int,
    work: Workspace,
    out: Array,
) -> None:
    """Write the Shapley values of `trees` to the zeroed `out` (slots × rows).

    `passes` has the dtype `PASS`. The passes that hold a term make up one quadrature rule.
    """
    for start in range(0, out.shape[1], len(work.rows)):
        row_count = min(len(work.rows), out.shape[1] - start)
        for player in work.players:
            player.z, player.start, player.count = 1.0, 0, row_count
        # A row index that an earlier, longer block left in a list's padding may exceed `bins`.
        for offset in range(work.lists.shape[1], work.lists.size):
            work.lists.flat[offset] = 0
        for tree in trees:
            for rule in passes:
                for row in range(row_count):
                    store_vector(work.rows[row], 0, 1.0)
                    store_vector(work.rows[row], FLOAT_LANES, 0.0)
                _find_terms(game, tree, rule, work.subtrees)
                block = bins, first_row + start, out, start
                _traverse_tree(game, game.forest.tree_starts[tree], rule, block, work)
        for index in range(len(work.players)):
            values = out[get_slot(index, index, game.interactions), start:]
            for row in range(row_count):
                for i in range(PARTIAL_SUMS):
                    values[row] += work.credits[index, row, i]
                    work.credits[index, row, i] = 0.0
    for index in range(len(work.players) if game.interactions else 0):
        for other in range(index):
            for row in range(out.shape[1]):
                half = out[get_slot(index, other, True), row] / 2
                out[get_slot(index, index, True), row] -= half
                out[get_slot(other, other, True), row] -= half


@helper
def _find_terms(game: Game, tree: int, rule: Any, subtrees: Array) -> None:
    """Fill `subtrees` for the pass `rule`. A split between equal means has no term."""
    root, stop = game.forest.tree_starts[tree], game.forest.tree_starts[tree + 1]
    for index in range(stop - 1, root - 1, -1):
        subtree, right = (
            subtrees[np.uint64(index - root)],
            game.forest.nodes[np.uint64(index)].right,
        )
        if right == 0:
            subtree.mean, subtree.is_visited = game.values[np.uint64(index)], False
            continue
        left = np.uint64(index + 1)
        first, second = subtrees[np.uint64(index + 1 - root)], subtrees[np.uint64(right - root)]
        subtree.mean = first.mean + game.covers[right] * (second.mean - first.mean)
        is_in_pass = rule.min_players <= game.player_counts[left] <= rule.max_players
        subtree.has_term = is_in_pass & (first.mean != second.mean)
        subtree.is_visited = subtree.has_term | first.is_visited | second.is_visited


@helper
def _traverse_tree(
    game: Game, root: int, rule: Any, block: tuple[Array, int, Array, int], work: Workspace
) -> None:
    """Run the pass `rule` on one tree, for a block of rows.

    `block` holds the bins and the output, each with the index of the block's first row.
    """
    nodes, depth = game.forest.nodes, 0 if work.subtrees[0].is_visited else -1
    work.stack[0].node, work.stack[0].child, work.stack[0].probability = root, root, 1.0
    while depth >= 0:
        frame = work.stack[np.uint64(depth)]
        index, node = frame.node, nodes[np.uint64(frame.node)]
        player, right = work.players[np.uint32(node.player)], to_int64(node.right)
        child = index
        if frame.child != right and work.subtrees[np.uint64(right - root)].is_visited:
            child = right
        if frame.child == index:
            frame.z, frame.start, frame.count = player.z, player.start, player.count
            bins = block[0][node.column, block[1] :]
            _partition_rows(
                to_int64(node.rule), game.forest.bitsets, bins, frame, depth, work.lists
            )
            if work.subtrees[np.uint64(index + 1 - root)].is_visited:
                child = index + 1
        if frame.count:
            _move_rows(game, root, rule, depth, child, work)
            if game.interactions:
                _add_interactions(nodes, rule, depth, child, block[2], block[3], work)
        frame.child = child
        if child == index:
            player.z, player.start, player.count = frame.z, frame.start, frame.count
            depth -= 1
        else:
            player.z = _compute_zero_fraction(frame, game.covers, child)
            player.start = (2 * depth + 1 + (child == right)) * work.lists.shape[1]
            player.count = frame.count - frame.left_count if child == right else frame.left_count
            depth += 1
            below = work.stack[np.uint64(depth)]
            below.node = below.child = child
            below.probability = frame.probability * (player.z / frame.z)


@helper
def _compute_zero_fraction(frame: Any, covers: Array, child: int) -> float:
    """Return the z of the player of `frame` at `child`."""
    return max(frame.z * covers[np.uint64(child)], MIN_ZERO_FRACTION)


@helper
def _partition_rows(
    rule: int, bitsets: Array, bins: Array, frame: Any, depth: int, lists: Array
) -> None:
    """Write the active rows of `frame` to the two lists of `depth`, and set its `left_count`."""
    left_start, stop = (2 * depth + 1) * lists.shape[1], frame.start + frame.count
    left_end, right_end = left_start, left_start + lists.shape[1]
    for offset in range(frame.start, stop, GROUP_SIZE):
        if rule >= 0:
            left, _ = compare_gathered(bins, lists, offset, rule & 1, rule >> 1)
        else:
            left = 0
            for lane in range(GROUP_SIZE):
                row = lists.flat[np.uint64(offset + lane)]
                left |= to_int64(is_left(rule, bitsets, bins[row])) << lane
        lanes = (1 << min(stop - offset, GROUP_SIZE)) - 1
        left_end = append_selected(lists, offset, left & lanes, left_end)
        right_end = append_selected(lists, offset, ~left & lanes, right_end)
    frame.left_count = left_end - left_start


@helper
def _get_side(frame: Any, side: int) -> tuple[int, int]:
    """Return the offset and the count of the active rows that go to `side`, where 0 is left."""
    return (frame.left_count, frame.count - frame.left_count) if side else (0, frame.left_count)


@helper
def _move_rows(game: Game, root: int, rule: Any, depth: int, child: int, work: Workspace) -> None:
    """Take the active rows at `depth` from the frame's current child to `child`, and credit them.

    Either child may be the node itself. The first move from the node adds its term.
    """
    t, weights = load_vector(rule.points, 0), load_vector(rule.weights, 0)
    frame = work.stack[np.uint64(depth)]
    index, node, z = frame.node, game.forest.nodes[np.uint64(frame.node)], frame.z
    subtree, is_first, is_last = (
        work.subtrees[np.uint64(index - root)],
        frame.child == index,
        child == index,
    )
    inverse_u = 1.0 / (z + t * (1.0 - z))
    for side in range(2):
        start, count = _get_side(frame, side)
        if count == 0:
            continue
        row_child = to_int64(node.right) if side else index + 1
        change = work.subtrees[np.uint64(row_child - root)].mean - subtree.mean
        term = inverse_u * (subtree.has_term * frame.probability * change)
        old_g, _ = _compute_edge(frame, game.covers, frame.child, row_child, t, inverse_u)
        g, factor = _compute_edge(frame, game.covers, child, row_child, t, inverse_u)
        vectors = term * t, term * weights * inverse_u * z, weights * (old_g - g), factor
        arrays = (
            work.lists[np.uint64(2 * depth + 1 + side)][:count],
            work.rows,
            work.saved_products[np.uint64(depth), start:],
            work.credits[np.uint32(node.player)],
            work.edge_credits[start:],
        )
        # Constant flags give each common case a loop without branches.
        if game.interactions:
            _update_rows(arrays, vectors, is_first, is_last, True)
        elif not is_first:
            _update_rows(arrays, vectors, False, False, False)
        elif is_last:
            _update_rows(arrays, vectors, True, True, False)
        else:
            _update_rows(arrays, vectors, True, False, False)


@helper
def _update_rows(
    arrays: Any, vectors: Any, is_first: bool, is_last: bool, interactions: bool
) -> None:
    """Apply one move of `_move_rows` to the rows of one side.

    `vectors` holds the term and its own player's credit, both to be multiplied by a row's product;
    the credit for a row's total; and the factor on its product.
    """
    rows, states, saved, credits, edge_credits = arrays
    term, term_credit, total_credit, factor = vectors
    for i in range(len(rows)):
        row = to_int64(rows[i])
        offset = row * 2 * FLOAT_LANES
        total = load_vector(states, offset + FLOAT_LANES)
        if is_first:
            product = load_vector(states, offset)
            total += product * term
            store_vector(states, offset + FLOAT_LANES, total)
            credit = product * term_credit
            if not is_last:
                store_vector(saved, i * FLOAT_LANES, product)
                store_vector(states, offset, product * factor)
                credit += total * total_credit
        else:
            store_vector(states, offset, load_vector(saved, i * FLOAT_LANES) * factor)
            credit = total * total_credit
        add_halves(credits, row * PARTIAL_SUMS, credit)
        if interactions:
            store_vector(edge_credits, i * FLOAT_LANES, credit)


@helper
def _compute_edge(
    frame: Any, covers: Array, child: int, row_child: int, t: Any, inverse_u: Any
) -> tuple[Any, Any]:
    """Return the change in g, and the factor on ∏(u / z), from the node of `frame` to `child`.

    They hold for the active rows that go to `row_child`.
    """
    if child == frame.node:
        return fill_lanes(0, 0.0), fill_lanes(-1, 1.0)
    if child != row_child:
        return inverse_u / (t - 1.0), (1.0 - t) * inverse_u * frame.z
    z = _compute_zero_fraction(frame, covers, child)
    u = z + t * (1.0 - z)
    return inverse_u * (frame.z - z) / u, u * inverse_u * (frame.z / z)


@helper
def _add_interactions(
    nodes: Array, rule: Any, depth: int, child: int, out: Array, first_row: int, work: Workspace
) -> None:
    """Add the credits of a move to `child`, times each other player's g, to that pair's slot."""
    frame, t = work.stack[depth], load_vector(rule.points, 0)
    player, path_players = (
        nodes[frame.node].player,
        work.path_players[: _list_path_players(nodes, depth, work)],
    )
    store_vector(work.other_g, 0, 1.0 / (t - 1.0))
    for side in range(2):
        start, count = _get_side(frame, side)
        rows, credits = work.lists[2 * depth + 1 + side][:count], work.edge_credits[start:]
        for row in rows:
            work.one_fractions[player, row] = (
                child == frame.node or (child > frame.node + 1) == side
            )
        for other in path_players[: len(path_players) if count else 0]:
            if other == player:
                continue
            z, one_fractions = work.players[other].z, work.one_fractions[other]
            store_vector(work.other_g, FLOAT_LANES, (1.0 - z) / (z + t * (1.0 - z)))
            interaction = out[get_slot(player, other, True), first_row:]
            for i in range(count):
                other_g = load_vector(work.other_g, one_fractions[rows[i]] * FLOAT_LANES)
                interaction[rows[i]] += sum_lanes(load_vector(credits, i * FLOAT_LANES) * other_g)


@helper
def _list_path_players(nodes: Array, depth: int, work: Workspace) -> int:
    """Write the distinct players above `depth` to `work.path_players`, and return their count."""
    player_count = 0
    for level in range(depth):
        player = nodes[work.stack[level].node].player
        is_new = True
        for i in range(player_count):
            is_new &= work.path_players[i] != player
        work.path_players[player_count] = player
        player_count += is_new
    return player_count
