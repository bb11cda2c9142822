"""Leaves as boxes, and pairs of leaves that two similar rows can reach.

A *variable* has a finite number of *states*. A *box* is a set of states for each variable, stored
as one row of int64 words: variable `v` has a bit for each state, from word `word_starts[v]` on.
"""

from __future__ import annotations

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.splits import is_left
from whyso.kernels.vectors import find_lowest_bit


@kernel
def fill_leaf_boxes(
    nodes: Array,
    bitsets: Array,
    depths: Array,
    first_words: Array,
    bin_starts: Array,
    state_bins: Array,
    stack: Array,
    boxes: Array,
) -> None:
    """Fill `boxes` with each leaf's box, in preorder.

    Bin column `c` belongs to the variable whose words start at `first_words[c]`, and its bin in
    each of that variable's states is listed in `state_bins` from `bin_starts[c]`. `stack` (levels ×
    2 × words) holds the box of a left and a right child; both of level 0 must be the full box.
    """
    leaf_count = 0
    for index in range(len(nodes)):
        node, depth = nodes[index], depths[index]
        box = stack[depth, 0 if index and nodes[index - 1].right else 1]
        if node.right == 0:
            for word in range(len(box)):
                boxes[leaf_count, word] = box[word]
            leaf_count += 1
            continue
        left, right = stack[depth + 1, 0], stack[depth + 1, 1]
        for word in range(len(box)):
            left[word] = right[word] = box[word]
        bins = state_bins[bin_starts[node.column] : bin_starts[node.column + 1]]
        for start in range(0, len(bins), 64):
            word, mask = first_words[node.column] + (start >> 6), 0
            if box[word]:
                for bit in range(min(64, len(bins) - start)):
                    mask |= to_int64(is_left(node.rule, bitsets, bins[start + bit])) << bit
            left[word] &= mask
            right[word] &= ~mask


@helper
def _boxes_intersect(first: Array, second: Array, word_starts: Array) -> bool:
    for variable in range(len(word_starts) - 1):
        common = 0
        for word in range(word_starts[variable], word_starts[variable + 1]):
            common |= first[word] & second[word]
        if not common:
            return False
    return True


@kernel
def list_leaf_pairs(
    boxes: Array,
    word_starts: Array,
    values: Array,
    tree_ranges: Array,
    spans: Array,
    min_decrease: float,
    pairs: Array,
) -> int:
    """List the pairs of leaves of one tree that a row can reach before and after a change.

    `boxes` cover the variables that stay the same. For the one that rises, `spans` has each leaf's
    first state, last state, and the last state that can be reached from it. Only pairs whose value
    falls by over `min_decrease` are listed. Returns their number, or -1 if `pairs` is too short.
    """
    pair_count = 0
    for tree in range(len(tree_ranges)):
        leaves = range(tree_ranges[tree, 0], tree_ranges[tree, 1])
        for before in leaves:
            for after in leaves:
                if (
                    spans[before, 0] < spans[after, 1]
                    and spans[before, 2] >= spans[after, 0]
                    and values[before] - values[after] > min_decrease
                    and _boxes_intersect(boxes[before], boxes[after], word_starts)
                ):
                    if pair_count == len(pairs):
                        return -1
                    pairs[pair_count, 0], pairs[pair_count, 1] = before, after
                    pair_count += 1
    return pair_count


@kernel
def index_boxes(
    boxes: Array, word_starts: Array, state_starts: Array, unions: Array, hulls: Array
) -> None:
    """Transpose `boxes`: for each range of states, list the boxes that hold any of them.

    A variable with `n` states has a segment tree in the zeroed `unions`, from row
    `2 * state_starts[v]` on: row `n + s` has a bit for each box that holds state `s`, and row `i`
    is the union of rows `2i` and `2i + 1`. `hulls` (boxes × variables × 2) gets each box's first
    and last state.
    """
    for variable in range(len(word_starts) - 1):
        state_count = state_starts[variable + 1] - state_starts[variable]
        tree = unions[2 * state_starts[variable] :]
        # Mark where each box starts or stops holding states. A running XOR then fills the rest.
        for index in range(len(boxes)):
            carry, first, last = 0, -1, state_count - 1
            for word in range(word_starts[variable], word_starts[variable + 1]):
                bits = boxes[index, word]
                changes, carry = bits ^ (bits << 1 | carry), bits >> 63 & 1
                while changes:
                    bit = find_lowest_bit(changes)
                    state = 64 * (word - word_starts[variable]) + bit
                    changes &= changes - 1
                    if state < state_count:
                        tree[state_count + state, index >> 6] ^= 1 << (index & 63)
                        first = state if first < 0 else first
                        last = state_count - 1 if bits >> bit & 1 else state - 1
            hulls[index, variable, 0], hulls[index, variable, 1] = first, last
        for row in range(state_count + 1, 2 * state_count):
            for word in range(tree.shape[1]):
                tree[row, word] ^= tree[row - 1, word]
        for row in range(state_count - 1, 0, -1):
            for word in range(tree.shape[1]):
                tree[row, word] = tree[2 * row, word] | tree[2 * row + 1, word]
