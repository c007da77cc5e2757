"""The `suggest_columns` operation."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trustsql.catalog.assistant import save_suggestions
from trustsql.catalog.columns import read_columns
from trustsql.catalog.stored_versions import read_version
from trustsql.column_names import name_key
from trustsql.errors import counted
from trustsql.reporting.assistant.client import SUGGEST, Prompt, RejectedError, consult
from trustsql.reporting.assistant.vetting import invented_number
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_LONGEST_REASON = 300
_INSTRUCTIONS = """\
You are given the columns of a table that a model was trained on: each one's name, type and \
number of distinct values. Nominate the columns that are sensitive attributes of a person (such as \
sex, age, ethnicity, religion, disability, marital status or nationality), and the columns that \
may be proxies for such an attribute. Leave out all others. Answer with a JSON list and nothing \
else. Each item has "column" (the exact name), "role" ("sensitive" or "proxy"), "proxy_for" (the \
attribute that a proxy stands in for, else null) and "reason" (a short sentence with no numbers)."""


@dataclass(kw_only=True)
class Suggestions(Result):
    model: str
    version: int
    language_model: str
    suggestions: list[Row]

    def rows(self) -> list[Row]:
        return self.suggestions

    def summary(self) -> Iterator[str | Table]:
        if self.suggestions:
            yield Table(self.suggestions, f"'{self.language_model}' suggests, from names alone:")
        else:
            yield f"'{self.language_model}' suggests no column. That does not show there is none."
        yield "Nothing was enabled: `set_fairness` does that, and `proxies` measures the ties."


def suggest_columns(session: Session, model: str, *, version: int | None = None) -> Suggestions:
    """Ask the assistant for sensitive attributes and proxies. It sees no value."""
    engine, stored = session.engine, read_version(session.engine, model, version)
    columns = [
        each for each in read_columns(engine, stored) if each.name != stored.target.column.name
    ]
    described = [
        {"name": each.name, "type": each.sql_type, "distinct": each.cardinality} for each in columns
    ]
    prompt = Prompt(_INSTRUCTIONS, json.dumps(described, ensure_ascii=False), reply_tokens=1_000)
    with consult(session, model, SUGGEST, prompt, version=stored.version) as answer:
        offered = _items(answer.text)
        kept = _vetted(offered, [column.name for column in columns], prompt.material)
        if offered and not kept:
            raise RejectedError(
                "The assistant named no column of the schema as sensitive or as a proxy. Try"
                " another language model."
            )
        save_suggestions(engine, stored, kept, answer.language_model)
    dropped = len(offered) - len(kept)
    note = f"Dropped {counted(dropped, 'suggestion')}: unknown, repeated or without a role."
    return Suggestions(
        model=model,
        version=stored.version,
        language_model=answer.language_model,
        suggestions=kept,
        notes=[note] if dropped else [],
    )


def _items(text: str) -> list[Any]:
    """Small models wrap the list in a code fence, a sentence or an object."""
    if start := re.search(r'\[\s*[{"\]]', text):
        with suppress(ValueError, RecursionError):
            items: list[Any] = json.JSONDecoder().raw_decode(text, start.start())[0]
            return items
    raise RejectedError(
        "The assistant did not answer with a list of columns. Try another language model."
    )


def _vetted(offered: Sequence[Any], names: Sequence[str], material: str) -> list[Row]:
    """The wording of a reason never costs its column: a missed attribute is the worse fault."""
    known, kept = {name_key(name): name for name in names}, dict[str, Row]()
    for item in offered:
        match item:
            case {"column": str(column), "role": str(role)} | {
                "name": str(column),
                "role": str(role),
            }:
                name, role = known.get(name_key(column)), name_key(role)
            case _:
                continue
        if name and role in {"sensitive", "proxy"}:
            stands_for = _tidy(item.get("proxy_for")) if role == "proxy" else ""
            reason = _tidy(item.get("reason")) or "(No reason was given.)"
            if fault := _fault(reason, material):
                reason = f"(The reason is not shown: it {fault}.)"
            row = {
                "column_name": name,
                "role": role,
                "proxy_for": None if _fault(stands_for, material) else stands_for or None,
                "reason": reason,
            }
            kept.setdefault(name, row)
    return list(kept.values())


def _fault(text: str, material: str) -> str | None:
    return "is too long" if len(text) > _LONGEST_REASON else invented_number(text, material)


def _tidy(given: object) -> str:
    text = ", ".join(map(str, given)) if isinstance(given, list) else str(given or "")
    return "".join(filter(str.isprintable, " ".join(text.split())))
