"""Labels fit their width, measured in terminal cells."""

import numpy as np
import pytest

from whyso.text.layout import measure_width, shorten_text, wrap_text


@pytest.mark.parametrize(
    ("text", "expected"), [("income", 6), ("年収", 4), ("cafe\N{COMBINING ACUTE ACCENT}", 4)]
)
def test_wide_characters_take_two_cells_and_combining_ones_none(text, expected):
    assert measure_width(text) == expected


def test_shortening_keeps_both_ends():
    assert shorten_text("months_since_last_delinquency", 12) == "months…uency"
    assert shorten_text("年収年収年収合計", 10) == "年収…合計"


def test_wrapping_breaks_at_a_space_or_a_separator():
    assert wrap_text("annual household income", 18) == "annual household\nincome"
    assert wrap_text("annual_household_income", 18) == "annual_household_\nincome"


def test_no_wrapped_line_exceeds_the_width():
    rng = np.random.default_rng(0)
    widths = {**dict.fromkeys("ab _…", 1), "年": 2, "収": 2, "\N{COMBINING ACUTE ACCENT}": 0}
    for _ in range(300):
        text = "".join(rng.choice(list(widths), rng.integers(60)))
        max_width, max_lines = int(rng.integers(4, 30)), int(rng.integers(1, 4))
        lines = wrap_text(text, max_width, max_lines).split("\n")
        assert len(lines) <= max_lines
        assert all(sum(map(widths.get, line)) <= max_width for line in lines)
