"""The contributions of a text's words, or of an image's segments."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats, Ints
from whyso.results.output_axis import OutputResult, format_accuracy
from whyso.results.result import MAX_SUMMARY_ROWS, Summary
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartValues(OutputResult):
    """The base of `TextExplanation` and `ImageExplanation`.

    Attributes:
        features: The words, or the segment ids.
        values: Each one's contribution. Shapley values sum to `prediction` minus `base`.
        base: The prediction with every part masked; for LIME, the surrogate's.
        prediction: That for the whole input.
        method: "shap" or "lime".
        fidelity: The R² of LIME's surrogate; None for Shapley values.
        stderr, exact, unit, units, outputs: As in `OutputResult`.
    """

    OUTPUT_FIELDS = (*OutputResult.OUTPUT_FIELDS, "base", "prediction", "fidelity")
    _NOUN: ClassVar[str]

    features: list[Hashable]
    base: Floats
    prediction: Floats
    method: str
    fidelity: Floats | None

    def to_frame(self) -> pd.DataFrame:
        """Return each part's value and its standard error."""
        index = pd.Index(self.features, name=self._NOUN)
        return self._create_frame({"value": self.values, "stderr": self.stderr}, index)

    def _select_shown(self, output: Hashable | None) -> tuple[Self, list[str]]:
        """Return the result for `output`, by default the highest prediction's, and its facts."""
        result, notes = self._select_for_plot(output, int(np.argmax(self.prediction)))
        prediction, base = (format_number(float(v)) for v in (result.prediction, result.base))
        source = "" if self.method == "shap" else " by the surrogate"
        facts = [f"Prediction {prediction}; with every {self._NOUN} masked, {base}{source}."]
        if result.fidelity is not None:
            facts.append(f"The surrogate’s R² is {result.fidelity:.2f}.")
        return result, [*facts, format_accuracy(result.stderr), *notes]

    def _build_summary(self) -> Summary:
        result, facts = self._select_shown(None)
        values = result.values
        shown = rank_descending(np.abs(values))[:MAX_SUMMARY_ROWS]
        table = [[str(self.features[j]), format_number(values[j], signed=True)] for j in shown]
        name = "Shapley values" if self.method == "shap" else "LIME"
        title = f"{name} of {format_count(len(values), self._NOUN)}, in {result.unit}"
        header = [self._NOUN, "contribution"]
        return Summary(title, facts, [header, *table], len(values) - len(shown))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TextExplanation(PartValues):
    """The result of `whyso.explain_text`. It has the fields of `PartValues`.

    Attributes:
        text: The explained text.
        spans: Each occurrence's start and end in `text`, and its index in `features`.
    """

    _NOUN = "word"
    text: str
    spans: Ints

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw the text with each word highlighted by its value, and return the axes."""
        from whyso.plots.parts import draw_highlighted_text

        result, notes = self._select_shown(output)
        return draw_highlighted_text(list(result._iter_pieces()), result.unit, notes, ax)

    def to_html(self, output: Hashable | None = None) -> str:
        """Return the highlighted text as an HTML fragment, in which the text is escaped."""
        from whyso.plots.parts import get_highlight_color

        result = self._select_shown(output)[0]
        limit, pieces = float(np.abs(result.values).max()), []
        for text, value in result._iter_pieces():
            if value is None:
                pieces.append(escape(text))
            else:
                style = f"background:{get_highlight_color(value, limit)}"
                title = format_number(value, signed=True)
                pieces.append(f'<span style="{style}" title="{title}">{escape(text)}</span>')
        opening = (
            '<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space:pre-wrap">'
        )
        return f"{opening}{''.join(pieces)}</p>"

    def _repr_html_(self) -> str:
        return self.to_html() + super()._repr_html_()

    def _iter_pieces(self) -> Iterator[tuple[str, float | None]]:
        """Yield each word with its value, and the text between words with None."""
        previous_end = 0
        for start, end, index in self.spans.tolist():
            yield self.text[previous_end:start], None
            yield self.text[start:end], float(self.values[index])
            previous_end = end
        yield self.text[previous_end:], None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImageExplanation(PartValues):
    """The result of `whyso.explain_image`. It has the fields of `PartValues`.

    Attributes:
        image: The explained image.
        segments: Each pixel's segment id (height × width).
    """

    _NOUN = "segment"
    image: Array
    segments: Ints

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw the image in grey under each segment's value, and return the axes."""
        from whyso.plots.parts import draw_overlay

        result, notes = self._select_shown(output)
        pixel_values = result.values[np.searchsorted(np.array(self.features), self.segments)]
        return draw_overlay(self.image, pixel_values, result.unit, notes, ax)
