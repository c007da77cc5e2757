"""Collects a model's expressions, and lays them out as the steps of one query.

`define` gives a marker that stands for an expression. At the end, an expression that is not used is
dropped, one that is used once is written in its place, and any other becomes a column of a step.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.errors import TrustError
from trustsql.models.compilation.dialects import Dialect, Operand

# No name or text may hold NUL, so nothing of the user's can look like a marker.
_MARKER = re.compile("\0(\\d+)\0")
_MOST_NESTED = 5  # SQLite's parser has a stack of 100 symbols
_MOST_OPERANDS = 100  # and its functions take 127 arguments
_PER_BRACKET = 16


class Step(NamedTuple):
    keeps: list[Sql]
    adds: list[Sql]


class Program:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._numbers: dict[str, int] = {}
        self._columns: dict[int, Sql] = {}  # the table's own
        self._kept: set[int] = set()

    def __call__(self, form: str, *operands: Operand) -> Sql:
        return self.define(self.dialect(form, *operands))

    def define(self, sql: Sql, *, is_column: bool = False) -> Sql:
        """With `is_column`, it is never written inside another expression."""
        number = self._numbers.setdefault(sql, len(self._numbers))
        if is_column:
            self._kept.add(number)
        return Sql(f"\0{number}\0")

    def column(self, name: str) -> Sql:
        """One of the table's columns."""
        quoted = self.dialect.identifier(name)
        marker = self.define(quoted, is_column=True)
        self._columns[self._numbers[quoted]] = quoted
        return marker

    def case(
        self, branches: Iterable[tuple[Operand, Operand]], other: Operand = None, of: Operand = None
    ) -> Sql:
        """A CASE, which is not defined. With `of`, each branch has a value, not a condition."""
        value = self.dialect.value
        parts = [
            each for when, then in branches for each in ("when", value(when), "then", value(then))
        ]
        if not parts:
            return value(other)
        opening = ["case"] if of is None else ["case", value(of)]
        closing = ["end"] if other is None else ["else", value(other), "end"]
        return Sql(" ".join([*opening, *parts, *closing]))

    def choose(
        self, branches: Iterable[tuple[Operand, Operand]], other: Operand = None, of: Operand = None
    ) -> Sql:
        return self.define(self.case(branches, other, of))

    def is_among(self, value: Sql, members: Iterable[Operand]) -> Sql:
        return Sql("(%s in (%s))") % (value, Sql(", ".join(map(self.dialect.value, members))))

    def any_of(self, conditions: Sequence[Sql]) -> Sql:
        return _bracketed(" or ", conditions) if conditions else self.dialect("equals", 0, 1)

    def all_of(self, conditions: Sequence[Sql]) -> Sql:
        return _bracketed(" and ", conditions) if conditions else self.dialect("equals", 1, 1)

    def total(self, terms: Sequence[Operand]) -> Sql:
        return self.define(_bracketed(" + ", [self.dialect.value(each) for each in terms]))

    def total_of_trees(self, trees: Sequence[Sql], where: Sql) -> Sql:
        """Inside a CASE, DuckDB does not search the sum for repeats, which halves its planning."""
        total = _bracketed("\n        + ", trees)
        return self.define(self.case([(where, total)]), is_column=True)

    def extreme(self, form: str, values: Sequence[Sql]) -> Sql:
        """The greatest or least of values that are not NULL."""
        if len(values) > _MOST_OPERANDS:
            values = [self.extreme(form, half) for half in (values[::2], values[1::2])]
        return self(form, *values) if len(values) > 1 else values[0]

    def piecewise(self, value: Sql, edges: Sequence[float], pieces: Sequence[Operand]) -> Sql:
        """The piece of the first edge that the value does not pass, or else the last piece."""
        written = [self.dialect.value(each) for each in pieces]
        kept = [at for at in range(len(edges)) if written[at] != written[at + 1]]

        def search(own: list[int], last: int) -> Sql:
            branches = []
            while own:
                middle = (len(own) - 1) // 2 if len(own) > _PER_BRACKET else 0
                edge = edges[own[middle]]
                limit = edge if isinstance(edge, int) else self.dialect.exactly(edge)
                test = self.dialect("is_at_most", value, limit)
                branches.append((test, search(own[:middle], own[middle])))
                own = own[middle + 1 :]
            return self.case(branches, written[last])

        return self.define(search(kept, len(edges)), is_column=len(kept) > _PER_BRACKET)

    def select(self, source: Sql, answers: Mapping[str, Sql], after: Sql | None = None) -> Sql:
        """The query that gives the source's columns and these.

        The column `after` is made in a step of its own, after all the others.
        """
        dialect, templates = self.dialect, macros("models/compilation/query")
        texts, levels, final = self._lay_out(list(answers.values()))
        for number in _numbers_in(after or ""):
            levels[number] = max(levels.values()) + (levels[number] != max(levels.values()))
        last = max(levels.values())
        needed_until = dict.fromkeys(self._columns if dialect.shape == "join" else (), last + 1)
        for text, level in [
            *((texts[n], levels[n]) for n in texts),
            *((t, last + 1) for t in final),
        ]:
            for number in set(_numbers_in(text)):
                needed_until[number] = max(needed_until.get(number, 0), level)
        names = {number: Sql(f"_trust_{at}") for at, number in enumerate(levels, 1)}

        def named(text: str, name: Sql) -> Sql:
            return Sql(templates.named(Sql(_MARKER.sub(lambda n: names[int(n[1])], text)), name))

        steps = [
            Step(
                [names[n] for n in levels if levels[n] < level < needed_until.get(n, 0)],
                [named(texts[n], names[n]) for n in texts if levels[n] == level],
            )
            for level in sorted(set(levels.values()) - {0})
        ]
        widths = [len(step.keeps) + len(step.adds) for step in steps]
        self._require_width(max(widths) if dialect.shape in {"lateral", "join"} else len(names))
        query = templates.query(
            dialect.shape,
            source,
            {names[number]: column for number, column in self._columns.items()},
            steps,
            list(names.values()),
            list(map(named, final, map(dialect.identifier, answers))),
            list(answers),
            dialect.name,
        )
        return Sql(query).strip()

    def _lay_out(self, answers: list[Sql]) -> tuple[dict[int, str], dict[int, int], list[str]]:
        """Each computed column's text, each column's step, and the answers' texts."""
        defined = list(self._numbers)
        uses = Counter(number for text in answers for number in _numbers_in(text))
        pinned = self._kept | set(uses)
        for number in reversed(range(len(defined))):
            if uses[number]:
                uses.update(_numbers_in(defined[number]))
        texts: dict[int, str] = {}
        levels = dict.fromkeys(self._columns, 0)
        inlined: dict[int, tuple[str, int]] = {}  # its text, and how deeply that is nested

        def expanded(found: re.Match[str]) -> str:
            return inlined[int(found[1])][0] if int(found[1]) in inlined else found[0]

        for number in sorted(uses.keys() - self._columns.keys()):
            inner = [inlined[n][1] for n in _numbers_in(defined[number]) if n in inlined]
            text = _MARKER.sub(expanded, defined[number]) if inner else defined[number]
            depth = 1 + max(inner, default=0)
            if uses[number] == 1 and number not in pinned and depth < _MOST_NESTED:
                inlined[number] = text, depth
            else:
                texts[number] = text
                levels[number] = 1 + max((levels[n] for n in set(_numbers_in(text))), default=0)
        return texts, levels, list(answers)

    def _require_width(self, width: int) -> None:
        most = self.dialect.most_columns
        if most and width > most:
            raise TrustError(
                f"The query needs {width:,} columns at once, and {self.dialect.title} takes at most"
                f" {most:,}. Pass reasons=0, or use a model with fewer features or classes.",
                code="limit_exceeded",
            )


def _numbers_in(text: str) -> list[int]:
    return list(map(int, _MARKER.findall(text)))


def _bracketed(operator: str, parts: Sequence[Sql]) -> Sql:
    """Brackets keep a long chain shallow, since parsers limit an expression's depth."""
    if len(parts) > _PER_BRACKET:
        starts = range(0, len(parts), _PER_BRACKET)
        return _bracketed(
            operator, [_bracketed(operator, parts[at:][:_PER_BRACKET]) for at in starts]
        )
    return parts[0] if len(parts) == 1 else Sql("(" + operator.join(parts) + ")")
