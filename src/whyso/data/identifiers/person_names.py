"""Recognition of people's names, by common given names, surnames and titles."""

from __future__ import annotations

import re
import unicodedata

# Without names that are also frequent in places, months and products: Virginia, April, Mercedes.
_GIVEN_NAMES = """
aaron abdul adam adrian agnieszka ahmed aisha alan albert alberto alejandro alessandro alex
alexander alexandra ali alice amanda amber amit amy ana anders andre andrea andreas andrew andrzej
angela anil anita ann anna anne anthony antonio arjun arthur ashley barbara ben benjamin bernard
betty bob brandon brenda brian bruno carl carlos carmen carol caroline catherine charles chloe chris
christian christina christine christopher claire claudia cynthia daniel daniela danielle david
deborah debra denise dennis diana diane diego dmitri donald donna dorothy douglas eduardo edward
elena elizabeth emily emma eric erik erin eva fatima felix fernando francesca francesco francisco
francois frank gabriel gary george giovanni giulia giuseppe grace gregory hannah hans harry hassan
heather helen henry hiroshi hugo ian ibrahim ingrid irina isabel isabelle ivan jack jacob jacqueline
jacques james jan jane janet jason javier jean jeffrey jennifer jeremy jerry jessica joan joanna
joao joe johan johanna john jonathan jorge jose joseph joshua juan judith julia julie jurgen justin
karen karin karl katarzyna katherine kathleen keith kelly kenneth kevin kimberly klaus kyle larry
lars laura lauren leo liam linda lisa louis louise luca lucas lucia lucy luigi luis luke manuel marc
marco margaret maria marie mario mark marta martha martin mary matteo matthew maya megan mehmet
melissa mia michael michel michelle miguel mohamed mohammed monica monika muhammad mustafa nancy
natalia natalie nathalie nathan nicholas nicolas nicole nina noah olga oliver olivia omar oscar
pablo pamela paolo patricia patrick paul paula pedro peter petra philip philippe pierre piotr priya
rachel rafael rahul raj ravi raymond rebecca ricardo richard robert roberto roger ronald rosa ruth
ryan sabine sam samantha samuel sandra sanjay sara sarah scott sean sergei sergio sharon shirley
silvia simon sofia sophia sophie stefan stephanie stephen steven susan susanne sven teresa thomas
tiffany timothy tom tyler ursula victor vincent walter wei william wolfgang yuki zachary
"""
_SURNAMES = """
adams allen alvarez anderson andersson bailey baker bauer becker bianchi brown campbell carter chen
choi clark cohen collins cooper costa davies davis diaz dubois edwards evans fernandez ferreira
fischer flores garcia gomez gonzalez gupta hansen harris hernandez hoffmann huang hughes ivanov
jansen jensen johansson johnson jones khan kim kowalski kumar lee lewis li liu lopez martinez meyer
miller mitchell moore moreau morris muller murphy nelson nguyen nielsen novak nowak okafor oliveira
parker patel pereira perez phillips ramirez rivera roberts robinson rodriguez rossi russo sanchez
sato schmidt schneider shah sharma silva singh smith stewart tanaka taylor thompson torres tran
turner wagner walker wang weber williams wilson wright wu yang zhang zhao
"""
_TITLES = "dott dr dra frau herr mlle miss mme mr mrs ms prof sig sra srta"
_FIRST_WORDS = frozenset(f"{_GIVEN_NAMES} {_SURNAMES}".split())
_LAST_WORDS = frozenset(_SURNAMES.split())
_TITLE_WORDS = frozenset(_TITLES.split())
_MAX_WORD_COUNT = 6


def is_person_name(text: str) -> bool:
    """Return True for `Ann Quill`, `QUILL, ANN`, `Q. Smith`, `Dr Quill` and a lone `Ann`."""
    if re.search(r"[\d&/_]", text):
        return False
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = re.findall(r"[a-z]+", unaccented)
    if not 1 <= len(words) <= _MAX_WORD_COUNT:
        return False
    after_comma = re.findall(r", *([a-z]+)", unaccented)
    has_title = len(words) > 1 and not _TITLE_WORDS.isdisjoint([words[0], *after_comma])
    has_name = not _FIRST_WORDS.isdisjoint([words[0], *after_comma]) or words[-1] in _LAST_WORDS
    return has_title or has_name
