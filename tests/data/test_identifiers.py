from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from identifier_cases import FORMATS, create_identifiers, create_panel

from whyso.data.identifiers import IdentifierDetector
from whyso.data.identifiers.entities import find_entities
from whyso.data.validation import validate_table
from whyso.datasets import load_ames, load_census
from whyso.stats.splitting import split_by_entity


def find_identifier_names(frame):
    indices = IdentifierDetector(validate_table(frame)).find_identifier_indices()
    return frame.columns[indices].tolist()


def find_entity_ids(frame):
    entities = find_entities(IdentifierDetector(validate_table(frame)))
    return None if entities is None else entities.ids


def sample_with_replacement(values, row_count=1500):
    """Return rows without panel structure, so that only names and formats count."""
    values = pd.Series(values)
    return values.sample(row_count, replace=True, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("distinct_count", [12, 100])
def test_an_identifier_is_recognised_by_format_however_often_it_repeats(
    format_name, distinct_count
):
    values = sample_with_replacement(create_identifiers(format_name, distinct_count))
    frame = pd.DataFrame(
        {"x": values, "y": values.astype("category"), "z": values.mask(values.index % 3 > 0)}
    )
    assert find_identifier_names(frame) == ["x", "y", "z"]


@pytest.mark.parametrize(
    "name",
    [
        *("customer_id", "account_no", "PolicyNumber", "loan ref", "CUSTID", "IDpol", "id"),
        *("SK_ID_CURR", "id_cliente", "Kundennummer", "Account #", "ssn_hash", "home_phone"),
        *("E-mail", "last_name", "Surname", "borrower", "dossier_id", "address_line_1"),
        *("ssn_last4", "customer_month_id", "day_phone"),
    ],
)
def test_an_identifier_is_recognised_by_name_however_often_it_repeats(name):
    numbers = sample_with_replacement(np.arange(30) * 137)
    for values in numbers, "k" + numbers.astype(str):
        assert find_identifier_names(values.to_frame(name)) == [name]
        assert find_identifier_names(values.to_frame("other")) == []


def test_ordinary_columns_are_not_identifiers():
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=400)
    columns = {
        "number_of_dependents": range(8),
        "claim_number": range(6),
        "num_accounts": range(60),
        "week_number": range(1, 53),
        "address": range(35),  # years at the address
        "months_at_address": range(300),
        "phone": ["yes", "none"],
        "has_email": [True, False],
        "email_domain": [f"mail{k}.example" for k in range(30)],
        "DAYS_ID_PUBLISH": range(3000),
        "product_id": range(100, 140),
        "state_name": ["Virginia", "Georgia", "Maryland", "Washington", "Ohio"],
        "town": ["San Jose", "St Paul", "Santa Ana", "Charlotte", "Austin", "Fort Collins"],
        "zip_code": [f"{k:03d}xx" for k in range(900)],
        "zip3": range(100, 999),
        "loan": rng.integers(10, 350, 200) * 100,
        "rupiah": rng.integers(10, 99, 80) * 1_000_000,
        "yen": rng.lognormal(15, 0.8, 500).round(),
        "won": rng.normal(5e7, 5e6, 500).round(),
        "band": ["0-9999", "10000-19999", "20000-49999", "50000-100000", "100000+"],
        "season": [f"{year}/{year + 1}" for year in range(2000, 2020)],
        "money": [f"${k:,}.50" for k in range(1_000_001, 9_000_000, 30_011)],
        "diagnosis": [f"E{k}.9" for k in range(10, 90)],
        "packed": days.strftime("%Y%m%d").astype(int),
        "slashed": days.strftime("%d/%m/%Y"),
        "stamped": days.strftime("%Y-%m-%d 10:30:00"),
        "worded": days.strftime("%d%b%Y"),
        "mths_at_address": range(300),
        "miles_per_driver": range(1000, 9000),
        "limits": ["100/300/100", "250/500/100", "50/100/50"],
        "cover": ["1 000 000", "2 500 000", "500 000"],
        "epoch": days.as_unit("s").astype("int64"),
    }
    for row_count in 100, 3000:
        frame = pd.DataFrame({name: rng.choice(list(v), row_count) for name, v in columns.items()})
        assert find_identifier_names(frame) == []
        assert find_entity_ids(frame) is None


def test_values_decide_whether_an_ambiguous_name_is_an_identifier():
    rng = np.random.default_rng(0)
    quantities = {
        "insured": rng.lognormal(11, 1, 3000).round(),
        "loan_num": rng.poisson(10, 3000),
        "mortgage": rng.lognormal(20.3, 0.25, 3000).round(),
    }
    assert find_identifier_names(pd.DataFrame(quantities)) == []
    keys = pd.DataFrame(dict.fromkeys(["insured", "loan_num"], rng.integers(1, 500, 3000)))
    keys["state_id"] = rng.choice(rng.integers(10**8, 9 * 10**8, 200), 3000)
    assert find_identifier_names(keys) == list(keys)


@pytest.mark.parametrize("load", [load_census, load_ames])
@pytest.mark.parametrize("row_count", [300, None])
def test_no_real_feature_is_an_identifier_or_links_rows(load, row_count):
    named = load()[0][:row_count]
    for frame in named, named.set_axis([f"x{j}" for j in range(named.shape[1])], axis=1):
        assert find_identifier_names(frame) == []
        assert find_entity_ids(frame) is None


@pytest.mark.parametrize("key_format", ["{}", "k{}"])
@pytest.mark.parametrize("evidence", ["period", "unnamed period", "static attributes"])
def test_a_panels_key_is_recognised_by_structure_and_its_attributes_are_not(key_format, evidence):
    frame, _, customers = create_panel(150)
    rng = np.random.default_rng(1)
    frame["x"] = [key_format.format(customer) for customer in customers]
    frame["x"] = frame["x"].astype(int) if key_format == "{}" else frame["x"]
    frame["job"] = rng.choice([f"job {k}" for k in range(25)], 150)[customers]
    frame = frame.rename(columns={"income": "z", "month": "u" if evidence != "period" else "month"})
    if evidence == "static attributes":
        frame = frame.drop(columns="u")
    frame = frame.sample(frac=0.8, random_state=0)
    assert find_identifier_names(frame) == ["x"]
    assert (find_entity_ids(frame) == pd.factorize(frame["x"])[0]).all()


def test_a_decimal_can_be_an_identifier_and_a_duration_cannot():
    days = pd.to_timedelta(np.arange(100), "D")
    frame = pd.DataFrame({"x": [Decimal(73_100_001 + k // 4) for k in range(100)], "y": days})
    assert find_identifier_names(frame) == ["x"]


def test_a_column_with_derived_columns_is_not_a_key():
    x = np.random.default_rng(0).integers(18, 90, 3000)
    frame = pd.DataFrame({"x": x, "square": x**2 / 7, "bin": pd.cut(x, 6).astype(str)})
    assert find_identifier_names(frame) == [] and find_entity_ids(frame) is None


def test_text_that_is_determined_by_an_identifier_is_an_identifier():
    customers = sample_with_replacement(range(40))
    frame = pd.DataFrame({"customer_id": customers, "x": "山田" + customers.astype(str)})
    assert find_identifier_names(frame) == ["customer_id", "x"]


def test_entities_are_linked_through_several_keys():
    rng = np.random.default_rng(0)
    loans = np.repeat(np.arange(300), 4)
    frame = pd.DataFrame(
        {
            "loan_id": loans,
            "merchant_id": rng.integers(400, size=len(loans)),
            "email": pd.Series([f"p{k // 3}@bank.example" for k in loans]).mask(loans % 30 == 0),
            "phone": np.where(loans < 150, "000-000-0000", [f"555-010-{k:04d}" for k in loans]),
        }
    )
    expected = np.where(loans % 30 == 0, -1 - loans, loans // 3)
    assert (find_entity_ids(frame) == pd.factorize(expected)[0]).all()


def test_entities_are_detected_in_an_index_or_by_a_unique_attribute():
    frame, _, customers = create_panel()
    assert (find_entity_ids(frame) == customers).all()
    frame = frame[["debt"]]
    emails = create_identifiers("email", 60)[customers]
    by_month = pd.MultiIndex.from_arrays([customers, frame.index % 12], names=["customer", "t"])
    for index in pd.Index(emails), by_month:
        assert (find_entity_ids(frame.set_axis(index)) == customers).all()
    assert find_entity_ids(pd.concat([frame, frame + 0.01])) is None


@pytest.mark.parametrize("seed", range(10))
def test_a_split_is_grouped_by_entity_and_stratified_by_class(seed):
    rng = np.random.default_rng(seed)
    entity_ids = rng.permutation(np.repeat(np.arange(200), rng.integers(1, 30, 200)))
    classes = (rng.random(200) < 0.2).astype(int)[entity_ids]
    classes[entity_ids < 2] = 2
    parts = split_by_entity(entity_ids, classes, True, [0.25, 0.75], rng)
    assert sorted(np.concatenate(parts)) == list(range(len(classes)))
    assert not set(entity_ids[parts[0]]) & set(entity_ids[parts[1]])
    assert len(parts[0]) / len(classes) == pytest.approx(0.25, abs=0.01)
    for part in parts:
        assert set(classes[part]) == {0, 1, 2}
        assert np.mean(classes[part] == 1) == pytest.approx(np.mean(classes == 1), abs=0.025)
