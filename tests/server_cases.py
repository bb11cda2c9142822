"""A small loan model, and an HTTP client for services on 127.0.0.1."""

import json
from contextlib import closing
from functools import cache
from http.client import HTTPConnection

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import whyso
from whyso.server.service import Service
from whyso.server.settings import ServerSettings

MARKUP = "<img src=x onerror=alert(1)>"
POLICY = whyso.ReasonPolicy(
    adverse=1, cutoff=0.5, codes={"debt": "R1"}, pdo=20, base_points=600, base_odds=1
)


@cache
def create_loans():
    """Return an Explainer and its reference, which has a rare level and an unused column."""
    rng = np.random.default_rng(0)
    homes = rng.choice(["rent", "own", MARKUP], 400).astype(object)
    homes[7] = "lighthouse"
    X = pd.DataFrame(
        {
            "debt": rng.gamma(4, 5, 400).round(2),
            "years": rng.integers(0, 20, 400),
            "home": pd.Categorical(homes),
            "branch_secret": 7.0,
        }
    )
    X.loc[::40, "debt"] = np.nan
    risk = X["debt"].fillna(30) / 8 - X["years"] / 4 + (X["home"] == "rent")
    y = risk + rng.normal(size=400) > 0.5
    model = XGBClassifier(
        n_estimators=15, max_depth=3, enable_categorical=True, tree_method="hist", n_jobs=1
    )
    model.fit(X, y.astype(int))
    return whyso.Explainer(model, X, policy=POLICY, labels={"years": MARKUP}, threads=1), X


def start_service(explainer, **settings):
    return Service(explainer._context, explainer.policy, None, ServerSettings(port=0, **settings))


def convert_to_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def send_request(url, path, body=None, **headers):
    """Return the status and the parsed body. A dict is sent as JSON, and bytes as they are."""
    data = json.dumps(body, default=str) if isinstance(body, dict) else body
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=120)) as connection:
        method = "GET" if body is None else "POST"
        connection.request(method, path, data, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()
