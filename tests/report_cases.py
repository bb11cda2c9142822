"""Tables, a page parser and access to `ReportData`, for the report's tests."""

from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from whyso.decisions.policy import DeclineRule
from whyso.report.cases import validate_requested_rows
from whyso.report.data import PageOptions, compute_page_data
from whyso.report.source import create_source


def compute_data(explainer, rows=None, adverse=None, cutoff=None, top=6, **options):
    """Return the `ReportData` that `explainer.report` renders with these options."""
    source = create_source(explainer._context, **options)
    requested = validate_requested_rows(source.context, rows)
    page_options = PageOptions(top=top, requested_rows=requested, rule=DeclineRule(adverse, cutoff))
    return compute_page_data(source, page_options)


class Page(HTMLParser):
    """A report's tags, its prose, and the text inside its images."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.parts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.parts).split())
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]
        self.svgs = [b64decode(image["src"].partition(",")[2]).decode() for image in self.images]
        self.drawn = " ".join(" ".join(ElementTree.fromstring(s).itertext()) for s in self.svgs)
        self.everything = " ".join([self.text, self.drawn, *(i["alt"] for i in self.images)])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.parts.append(data)


def create_logistic_model():
    return make_pipeline(StandardScaler(), LogisticRegression())


def create_normal_table(row_count=60, columns="abc", seed=0):
    values = np.random.default_rng(seed).normal(size=(row_count, len(columns)))
    return pd.DataFrame(values, columns=list(columns))


def predict_price(houses):
    return 1000 + 100.0 * houses["rooms"] + 50.0 * (houses["town"] == "north")


def create_houses():
    rooms, town = np.repeat([1, 2, 3, 4, 5], 8), ["north", "south"] * 20
    frame = pd.DataFrame({"owner": [f"owner-{k}" for k in range(40)], "rooms": rooms, "town": town})
    return frame.set_axis([f"deed-{k}" for k in range(40)])


def create_loans(row_count=1200, seed=0):
    """Return applicants, and defaults that rise with debt and fall with income."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": rng.integers(1, 11, row_count) * 5.0,
            "income": rng.integers(2, 10, row_count) * 10_000.0,
            "years": rng.integers(0, 6, row_count) * 1.0,
        }
    )
    score = 0.09 * (frame["debt"] - 35) - (frame["income"] - 55_000) / 50_000 - 0.1 * frame["years"]
    return frame, pd.Series(rng.random(row_count) < expit(score), name="default").astype(int)
