"""The estimate of a black box's report time, on a simulated clock."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from black_box_cases import RandomFunction

from whyso import Explainer
from whyso.audit import Analysis
from whyso.models import batched_predictor
from whyso.report import time_estimate


def create_explainer(monkeypatch, row_seconds, on_call=lambda: None):
    """Return an explainer and its model. Each model row advances the clock by `row_seconds`."""
    model = RandomFunction(10)

    def get_time():
        return row_seconds * sum(model.call_sizes)

    def predict(rows):
        on_call()
        return model(rows)

    for module in (batched_predictor, time_estimate):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(perf_counter=get_time, monotonic=get_time)
        )
    return Explainer(predict, np.random.default_rng(0).normal(size=(1500, 10))), model


def test_a_long_report_prints_one_early_estimate(tmp_path, monkeypatch, capsys):
    notices = []

    def record_notices():
        for minutes in re.findall(r"report takes about (\d+) minutes", capsys.readouterr().err):
            notices.append((int(minutes), sum(model.call_sizes)))

    explainer, model = create_explainer(monkeypatch, 1e-3, record_notices)
    explainer.report(tmp_path / "report.json")
    row_count = sum(model.call_sizes)
    explainer.report(tmp_path / "report.json")  # cached, so it prints no estimate
    record_notices()
    ((minutes, rows_before),) = notices
    assert minutes == pytest.approx(row_count * 1e-3 / 60, rel=0.35)
    assert rows_before < row_count / 10
    assert row_count < 1_000_000


def test_a_short_report_prints_no_estimate(monkeypatch, capsys):
    explainer, _ = create_explainer(monkeypatch, 1e-7)
    time_estimate.announce_time(Analysis(explainer._context), 0, False)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("seconds", "expected"), [(12, "10 seconds"), (100, "2 minutes"), (9000.5, "3 hours")]
)
def test_a_duration_is_rounded(seconds, expected):
    assert time_estimate.format_duration(seconds) == expected
