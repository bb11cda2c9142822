"""Synthetic identifiers and a monthly panel, which the privacy tests share."""

import uuid

import numpy as np
import pandas as pd
from scipy.special import expit

GIVEN_NAMES = ["Maria", "John", "Priya", "Ahmed", "Olga", "Tavish", "Ilse", "Kofi", "Yuki", "Sam"]
SURNAMES = ["Quill", "Okafor", "Brandt", "Moreau", "Ito", "Vance", "Rask", "Doyle", "Smith", "Pak"]


def create_digits(rng, digit_count):
    return str(rng.integers(1, 10)) + "".join(map(str, rng.integers(0, 10, digit_count - 1)))


FORMATS = {
    "email": lambda rng, k: f"person{k}@bank.example",
    "email in text": lambda rng, k: f"write to <p.{k}@bank.example> first",
    "ssn": lambda rng, k: "-".join(create_digits(rng, n) for n in (3, 2, 4)),
    "ssn as a number": lambda rng, k: int(rng.integers(1_010_001, 899_999_999)),
    "phone": lambda rng, k: f"({create_digits(rng, 3)}) 555-{create_digits(rng, 4)}",
    "international phone": lambda rng, k: f"+44 7700 {create_digits(rng, 6)}",
    "national phone": lambda rng, k: f"0171/{create_digits(rng, 7)}",
    "national insurance": lambda rng, k: f"QQ {create_digits(rng, 6)} C",
    "iban": lambda rng, k: f"DE{create_digits(rng, 20)}",
    "card": lambda rng, k: " ".join(create_digits(rng, 4) for _ in range(4)),
    "card as a number": lambda rng, k: int(create_digits(rng, 16)),
    "masked card": lambda rng, k: f"**** {create_digits(rng, 4)}",
    "uuid": lambda rng, k: str(uuid.UUID(bytes=rng.bytes(16))),
    "hash": lambda rng, k: rng.bytes(16).hex(),
    "name": lambda rng, k: f"{GIVEN_NAMES[k % 10]} {SURNAMES[k // 10 % 10]}",
    "inverted name": lambda rng, k: f"{SURNAMES[k // 10 % 10]}, {GIVEN_NAMES[k % 10]}".upper(),
    "address": lambda rng, k: f"{k + 1} {SURNAMES[k % 10]} Road",
    "German address": lambda rng, k: f"{SURNAMES[k % 10]}straße {k + 1}",
    "account": lambda rng, k: 73_100_001 + k,
    "account as a float": lambda rng, k: float(create_digits(rng, 10)),
    "account with zeros": lambda rng, k: f"{k * 37:010d}",
    "prefixed serial": lambda rng, k: f"CUST-{k:04d}",
}


def create_identifiers(format_name, count):
    rng = np.random.default_rng(0)
    return pd.Series([FORMATS[format_name](rng, k) for k in range(count)])


def create_panel(customer_count=60, month_count=12, seed=0):
    """Return features, defaults and each row's customer. Defaults depend on debt and customer."""
    rng = np.random.default_rng(seed)
    customers = np.repeat(np.arange(customer_count), month_count)
    features = pd.DataFrame(
        {
            "debt": rng.uniform(0, 40, len(customers)).round(1),
            "income": rng.lognormal(10.5, 0.5, customer_count).round()[customers],
            "month": np.tile(np.arange(1, month_count + 1), customer_count),
        }
    )
    score = rng.normal(0, 2, customer_count)[customers] + (features["debt"] - 20) / 6
    defaults = pd.Series(rng.random(len(customers)) < expit(score), name="default").astype(int)
    return features, defaults, customers
