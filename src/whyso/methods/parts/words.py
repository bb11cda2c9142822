"""A text's words, and the texts that lack some of them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.methods.parts.compute import PartMethod, PartOptions, explain_parts
from whyso.methods.parts.result import TextExplanation
from whyso.models.building import validate_rows
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.output_axis import get_unit_fields
from whyso.results.selection import check_scale, find_column

MAX_BATCH_CHARACTERS = 2**22
# Thai and Lao, Myanmar, Khmer, kana, and the Chinese characters: scripts without spaces.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_EMOJI_MODIFIERS = "\u200d\U0001f3fb-\U0001f3ff"  # the zero-width joiner, and the skin tones


def explain_text(
    predict: Any,
    text: str,
    method: PartMethod = "shap",
    *,
    pattern: str | None = None,
    mask: str = "",
    output: Hashable | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> TextExplanation:
    """Split the prediction for one text between its words.

    Args:
        predict: A function from a list of texts to numbers, or a fitted model that takes one.
        text: The text. All the occurrences of a word are one feature.
        method: "shap" for Shapley values, or "lime" for a linear surrogate.
        pattern: A regular expression that matches each part, in place of words.
        mask: The text that replaces a masked word. By default, the word is removed.
        output: The class or target to explain, as in `Explainer`.
        budget: About how many masked texts to predict; by default 32 for each word, and at least
            2,048. Shapley values are exact if it covers every subset of the words.
        seed: The seed of the sampling.

    Returns:
        A `TextExplanation`, with `features`, `values`, `stderr`, `base` and `prediction`.

    Example:
        >>> result = whyso.explain_text(lambda texts: [t.count("late") for t in texts], "paid late")
        >>> result.features, result.values.tolist()
        (['paid', 'late'], [0.0, 1.0])
    """
    if not isinstance(text, str):
        raise TypeError(f"`text` is a {type(text).__name__}. Pass one string.")
    words, spans = find_words(text, pattern)
    # A removed word takes the spaces after it along, so that its neighbours stay one space apart.
    ends = [end if mask else _skip_spaces(text, end) for end in spans[:, 1].tolist()]
    ends = np.minimum(ends, [*spans[1:, 0], len(text)]).tolist()
    starts = spans[:, 0].tolist()
    separators = [text[a:b] for a, b in zip([0, *ends], [*starts, len(text)], strict=True)]
    pieces = [separators[0]]
    for start, end, separator in zip(starts, ends, separators[1:], strict=True):
        replacement = _separate_mask(text, start, end, mask) if pattern is None else mask
        pieces += [text[start:end], replacement, separator]

    def apply_masks(masks: Bools) -> list[str]:
        kept = np.ones((len(masks), len(pieces)), bool)
        kept[:, 1::3] = masks[:, spans[:, 2]]
        kept[:, 2::3] = ~kept[:, 1::3]
        texts = ["".join(compress(pieces, row)) for row in kept.tolist()]
        return texts if text[-1] == " " else [each.rstrip(" ") for each in texts]

    batch_size = max(MAX_BATCH_CHARACTERS // len(text), 1)
    options = PartOptions(method, output, budget, seed)
    create_result = partial(TextExplanation, features=list(words), text=text, spans=spans)
    return explain_parts(predict, apply_masks, len(words), batch_size, options, create_result)


def explain_cell(
    context: Context, row: Table, column: Hashable, scale: Scale, **options: Any
) -> TextExplanation:
    """Return `explain_text` of one row's column, with its other columns held fixed."""
    check_scale(scale)
    if len(row) != 1:
        raise ValueError(f"`row` has {len(row):,} rows. Pass one.")
    index = find_column(context, column)
    frame, text = row.to_pandas(), row.get_column(index).get_value(0)
    if not isinstance(text, str) or isinstance(frame.dtypes.iloc[index], pd.CategoricalDtype):
        raise ValueError(
            f"`column` is {column!r}, which holds {text!r} as {frame.dtypes.iloc[index]} in this "
            "row. Name a column of free text, and a row in which it is not missing."
        )

    def predict_texts(texts: list[str]) -> Floats:
        rows = frame.iloc[np.zeros(len(texts), np.intp)].reset_index(drop=True)
        rows.isetitem(index, pd.array(texts, frame.dtypes.iloc[index]))
        return context.model.predict(validate_rows(rows, context), scale)

    result = explain_text(predict_texts, text, seed=context.seed, **options)
    units = get_unit_fields(context, scale)
    return replace(result, unit=units["unit"], units=units["units"], outputs=units["outputs"])


def find_words(text: str, pattern: str | None) -> tuple[list[str], Ints]:
    """Return the distinct words, and each occurrence's start, end and word index (n × 3)."""
    try:
        expression = re.compile(_create_word_pattern(text) if pattern is None else pattern)
    except (re.error, TypeError) as error:
        raise ValueError(f"`pattern` is {pattern!r}, which is invalid: {error}") from error
    indices: dict[str, int] = {}
    spans = [
        (*match.span(), indices.setdefault(match[0], len(indices)))
        for match in expression.finditer(text)
        if match[0]
    ]
    if not spans:
        subject = "no word" if pattern is None else f"no match of `pattern` ({pattern!r})"
        raise ValueError(f"`text` has {subject}, so there is nothing to explain.")
    return list(indices), np.array(spans, np.intp)


def _create_word_pattern(text: str) -> str:
    """Return a pattern for words, and for single symbols or characters of a script without spaces.

    `\\w` omits combining marks, such as the vowels of Hindi, so those in `text` are listed.
    """
    categories = {character: unicodedata.category(character) for character in set(text)}
    marks = _EMOJI_MODIFIERS + "".join(c for c, name in categories.items() if name[0] == "M")
    symbols = "".join(c for c, name in categories.items() if name == "So")
    letter = rf"(?:(?![{_UNSPACED}])[\w{marks}])"
    return rf"[{_UNSPACED}{symbols}][{marks}]*|{letter}+(?:(?:['’]|(?<=\d)[.,](?=\d)){letter}+)*"


def _separate_mask(text: str, start: int, end: int, mask: str) -> str:
    """Return `mask`, with the spaces that keep `text[start:end]` from joining its neighbours.

    An emoji, or a character of a script without spaces, may directly follow or precede a word.
    """
    left, right = text[start - 1 : start], text[end : end + 1]
    if not mask:
        ends_word = text[end - 1] == " " and bool(left.strip())
        return " " * (ends_word or _is_spaced_letter(left))
    joins_left = _is_spaced_letter(left) and _is_spaced_letter(mask[0])
    joins_right = _is_spaced_letter(right) and _is_spaced_letter(mask[-1])
    return " " * joins_left + mask + " " * joins_right


def _is_spaced_letter(character: str) -> bool:
    """Return whether `character` can be part of a word in a script with spaces."""
    if not character or re.match(f"[{_UNSPACED}\ufe0f]", character):
        return False
    return character.isalnum() or unicodedata.category(character)[0] == "M"


def _skip_spaces(text: str, index: int) -> int:
    while text.startswith(" ", index):
        index += 1
    return index
