"""Decides whether a language model's text may be shown."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

_NUMBER = re.compile(
    r"((?<![\w%])-)?(\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.\d+|\d+)(\s*(?:%|per\s?cent))?"
)
# Numbers from the prompt that are combined into a new one: 3/4, 3 in 4, 2e3, 3k, 4x.
_COMPOUND = re.compile(
    r"\d\s*[/^\u2044]\s*\d|\d(?::| : )\d|\d (?:in|out of) \d|\de[-+]?\d|\d[kmbx\u00d7]\b"
    r"|\d\s*(?:times|\u00d7)"
)
_COUNTING = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER_WORD = re.compile(
    r"\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    # "One" is mostly a pronoun or an article. It is a figure before a unit, or in "one in".
    r"|one(?=[ -](?:in|out of|to|per\s?cent\w*|points?|rows?|times?)\b|\s*%)"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|(?:hundred|thousand|[mb]illion|dozen)s?|half|halved?|twice|thrice|double(?![ -]check)d?"
    r"|tripled?|quadrupled?|(?!mani|un|scaf)\w+fold"
    r"|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s?(?! group))\b"
)
_GROUP_COUNT = re.compile(
    rf"(?<![\w.,-])({'|'.join(_COUNTING)}|\d\d?)(?= (?:other |flagged )?groups?\b)"
)
# Not "fair lending", which names a body of law, nor "fairly" where it means "quite".
_VERDICT = re.compile(
    r"\bunfair\w*|\bfair(?:er|est)?\b(?![ -](?:lending|housing|credit|employment))"
    r"|\bfairly\b(?! (?:similar|close|even|equal|consistent|small|large|low|high|wide|narrow))"
    r"|\b(?:is|are|not) (?:just(?=[.,;]| and\b| or\b)|(?:un)?(?:lawful|biased)|(?:il)?legal)\b"
    r"|\bunjust\b|\bdiscriminat(?:es|ory)\b"
)
_NOT_FLAGGED = re.compile(r"(?:\bnot|n't|\bno groups? \w+|\bnone \w+) flagged")
_SENTENCE_END = re.compile(r"(\w*)[.!?][\"')]?\s+(?=[\"']?[A-Z])")
_ABBREVIATION = re.compile(r"(?i)[a-z]|ste?|mt|ft|dr|mrs?|ms|vs|co|inc|approx")


def objection(text: str, material: str, group_counts: Collection[int] = ()) -> str | None:
    """What is wrong with a description of this material. It never quotes the text.

    `group_counts` are the numbers of groups that it may mention, as in "the two groups".
    """

    def unless_true(found: re.Match[str]) -> str:
        count = _COUNTING.index(found[0]) if found[0] in _COUNTING else int(found[0])
        return "some" if count in group_counts else found[0]

    text = _GROUP_COUNT.sub(unless_true, _plain(text))
    if not set(_VERDICT.findall(text)) <= set(_VERDICT.findall(_plain(material))):
        return "passes a verdict that figures cannot give"
    return invented_number(text, material)


def invented_number(text: str, material: str) -> str | None:
    """How the text brings a number that is not in the material, if it does."""
    text, material = _plain(text), _plain(material)
    is_foreign = (
        sign.isnumeric() and not sign.isdecimal() and sign not in material for sign in text
    )
    if not _numbers(text) <= _numbers(material) or any(is_foreign):
        return "holds a number that it was not given"
    for pattern, fault in (
        (_COMPOUND, "works out a number of its own"),
        (_NUMBER_WORD, "spells out a number that it was not given"),
    ):
        if not set(pattern.findall(text)) <= set(pattern.findall(material)):
            return fault
    return None


def hides_flags(text: str, flagged: Collection[str]) -> bool:
    """Whether the text speaks only of what is not flagged, although these groups are."""
    rest, denials = _NOT_FLAGGED.subn("", _plain(text))
    names = (rf"(?<!\w){re.escape(_plain(name))}(?!\w)" for name in flagged)
    is_told = "flagged" in rest or any(re.search(name, rest) for name in names)
    return bool(flagged and denials) and not is_told


def sentence_count(text: str, names: Iterable[str]) -> int:
    """A stop does not end a sentence within one of the `names`, or after an abbreviation."""
    for name in names:
        if _SENTENCE_END.search(name):
            text = text.replace(name, "Name")
    return 1 + sum(not _ABBREVIATION.fullmatch(word) for word in _SENTENCE_END.findall(text))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")


def _numbers(text: str) -> set[Decimal]:
    """Numbers are compared by value: 0.5, 0.50 and 50% are equal, and 50 is not."""
    return {
        Decimal(sign + digits.replace(",", "")) / (100 if percent else 1)
        for sign, digits, percent in _NUMBER.findall(text)
    }
