"""Classification of a column's role by its name."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Literal, TypeAlias

Role: TypeAlias = Literal[
    "entity_key",  # customer_id, last_name
    "entity_number",  # account_no, claim_number: also the names of counts
    "contact",  # email, home_phone, address: also the names of flags and of durations
    "key",  # id, dossier_id, customer
    "possible_key",  # dossier_no, employer_name
    "category",  # zip, product_id, state_name
    "time",
    "measurement",
    "unknown",
]
IDENTIFIER_ROLES: tuple[Role, ...] = ("entity_key", "entity_number", "contact", "key")


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PERSON_WORDS = _parse_words(
    "applicant beneficiary borrower cardholder claimant client cliente cust customer debtor driver "
    "employee holder household insured kunde kunden member obligor owner patient person "
    "policyholder respondent student subject subscriber user"
)
_ENTITY_WORDS = _PERSON_WORDS | _parse_words(
    "acc account acct application card case claim contract entity insurance invoice konto licence "
    "license loan national order passport pol policy security serial tax transaction"
)
_NAME_PREFIXES = _parse_words("christian contact family first full given last maiden middle nick")
_CONTACT_WORDS = _parse_words(
    "addr address adresse bsn cellphone cpf dni email fax guid iban imei mail mobile msisdn nif "
    "nino nom nombre phone ssn street tel telefon telefono telephone uuid vin"
)
_PERSON_NAME_WORDS = _parse_words("apellido forename nachname prenom surname vorname")
_ID_SUFFIXES = _parse_words("id identifier pid uid")
_NUMBER_SUFFIXES = _parse_words("key nbr no nr num number nummer ref reference")
_IGNORED_WORDS = _parse_words("encrypted hash hashed line masked raw str text token")
_CATEGORY_WORDS = _parse_words(
    "area branch brand canton category channel city class commune country county currency "
    "departement department dept district municipality "
    "grade group industry language make market model neighborhood neighbourhood occupation plan "
    "postal postcode prefix product province purpose region sector segment state status store "
    "territory tier type zip zipcode zone"
)
_TIME_WORDS = _parse_words(
    "asof created date datetime datum day dt epoch hour jahr mob monat month period quarter "
    "snapshot t time timestamp ts updated vintage visit wave week year yearmonth yr yyyymm"
)
_MEASUREMENT_WORDS = _parse_words(
    "age amnt amount amt assets bal balance cost count days debt duration exposure flag has income "
    "is length limit months n payment population premium price rate ratio revenue salary sales "
    "score since size sum tenure total turnover value weight years "
    "at avg capital distance max mean min mos mths per yrs"
)
_NATIONAL_ID_WORDS = _parse_words("iban nino ssn")
_PART_WORDS = _parse_words("digits first four last value")  # as in `ssn_last4`
_PREFIXES = "|".join(sorted(_ENTITY_WORDS | _NAME_PREFIXES | _CONTACT_WORDS | _CATEGORY_WORDS))
_SUFFIXES = "|".join(sorted(_ID_SUFFIXES | _NUMBER_SUFFIXES | {"name", "address"}))
_COMPOUND = re.compile(f"({_PREFIXES})({_SUFFIXES})|(id)({_PREFIXES})")


def split_words(name: Hashable) -> list[str]:
    """Return the lower-case words of a name in snake case, camel case or `CUSTID` form."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).replace("#", " number ").lower()
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", text):
        compound = _COMPOUND.fullmatch(word)
        words += filter(None, compound.groups()) if compound else [word]
    return [word for word in words if word not in _IGNORED_WORDS]


def is_entity_word(word: str) -> bool:
    return word.lower() in _ENTITY_WORDS


def has_id_suffix(name: Hashable) -> bool:
    return not _ID_SUFFIXES.isdisjoint(split_words(name)[-1:])


def refers_to_person(name: Hashable) -> bool:
    return not (_PERSON_WORDS | {"email", "ssn"}).isdisjoint(split_words(name))


def classify_name(name: Hashable) -> Role:
    """Return the role that `name` suggests. The column's values confirm it or rule it out."""
    words = split_words(name)
    qualifier, last = ["", "", *words][-2:]
    if (core := set(words) - _PART_WORDS) and core <= _NATIONAL_ID_WORDS:
        return "contact"
    if last not in _ID_SUFFIXES and not _MEASUREMENT_WORDS.isdisjoint(words):
        return "measurement"
    if words[:1] in (["num"], ["number"], ["no"], ["nb"]) and len(words) > 1:
        return "measurement"
    if _is_entity_key(qualifier, last):
        return "entity_number" if last in _NUMBER_SUFFIXES else "entity_key"
    is_record_key = last in _ID_SUFFIXES and (qualifier == "visit" or words[0] in _ENTITY_WORDS)
    is_contact = last in _CONTACT_WORDS and "time" not in words  # `day_phone`, not `time_address`
    if not (_TIME_WORDS.isdisjoint(words) or is_record_key or is_contact):
        return "time"
    if not _CATEGORY_WORDS.isdisjoint([qualifier, last]) and last not in _CONTACT_WORDS:
        return "category"
    if last in _CONTACT_WORDS or words == ["name"]:
        return "contact"
    if last in _PERSON_WORDS or not _ID_SUFFIXES.isdisjoint(words):
        return "key"
    return "possible_key" if last in _NUMBER_SUFFIXES or last == "name" else "unknown"


def _is_entity_key(qualifier: str, last: str) -> bool:
    if last in ("name", "code"):
        return qualifier in _PERSON_WORDS or (last == "name" and qualifier in _NAME_PREFIXES)
    if last in _ID_SUFFIXES or last in _NUMBER_SUFFIXES:
        return qualifier in _ENTITY_WORDS or qualifier in _CONTACT_WORDS
    return last in _PERSON_NAME_WORDS or (qualifier == "id" and last in _ENTITY_WORDS)
