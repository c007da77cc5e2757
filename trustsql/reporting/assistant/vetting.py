"""Decides whether a language model's text may be shown."""

import re
import unicodedata
from decimal import Decimal

_NUMBER = re.compile(
    r"((?<![\w%])-)?(\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.\d+|\d+)(\s*(?:%|per\s?cent))?"
)
# Numbers from the prompt that are combined into a new one: 3/4, 3 in 4, 2e3, 3k, 4x.
_COMPOUND = re.compile(
    r"\d\s*[/:^\u2044]\s*\d|\d (?:in|out of) \d|\de[-+]?\d|\d[kmbx\u00d7]\b|\d\s*(?:times|\u00d7)"
)
_NUMBER_WORD = re.compile(
    r"\b(?:zero|one(?!'s)|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:hundred|thousand|[mb]illion|dozen)s?"
    r"|half|halved?|twice|thrice|doubled?|tripled?|quadrupled?|\w+fold"
    r"|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s?)\b"
)
_VERDICT = re.compile(r"\b(?:un)?fair(?:ly|er|est)?\b|\bunfairness\b")


def objection(text: str, material: str) -> str | None:
    """What is wrong with text that was written from this material. It never quotes the text."""
    text, material = _plain(text), _plain(material)
    if not _numbers(text) <= _numbers(material):
        return "holds a number that it was not given"
    for pattern, fault in (
        (_COMPOUND, "works out a number of its own"),
        (_NUMBER_WORD, "spells out a number that it was not given"),
        (_VERDICT, "passes a verdict that figures cannot give"),
    ):
        if not set(pattern.findall(text)) <= set(pattern.findall(material)):
            return fault
    if any(sign.isnumeric() and not sign.isdecimal() and sign not in material for sign in text):
        return "holds a number that it was not given"
    return None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")


def _numbers(text: str) -> set[Decimal]:
    """Numbers are compared by value: 0.5, 0.50 and 50% are equal, and 50 is not."""
    return {
        Decimal(sign + digits.replace(",", "")) / (100 if percent else 1)
        for sign, digits, percent in _NUMBER.findall(text)
    }
