"""Finds the keys in text: a recorded query may spell out whole rows, and a note may name one."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from trustsql.catalog.recorded_sources import (
    VERSION_SOURCE,
    recorded_sources,
    rewrite_source,
    sources_in_use,
    stored_texts,
)
from trustsql.column_names import name_key
from trustsql.errors import listed
from trustsql.runs.forgetting.search import Search
from trustsql.sources.opening import is_query

WITHHELD = "a query, removed by forget"
_WORDS = (re.compile(r"""[^"'\\]+"""), re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*"))
# Short and round keys occur in text by chance, so they count only where a query uses them as keys.
_COMMONPLACE = re.compile(r"[\d.-]{0,5}|\d+000|.{0,3}")


class _Keys:
    def __init__(self, search: Search) -> None:
        engine, wanted = search.session.engine, search.wanted
        self._columns = set(map(name_key, wanted.keys))
        self._by_first_part = defaultdict(list)
        for row in engine.rows(
            "runs/forgetting/search.as_texts", wanted=wanted.numbered.table, keys=wanted.keys
        ):
            if None not in (parts := list(row.values())):
                self._by_first_part[parts[0]].append(parts)

    def _among(self, words: set[str]) -> Iterator[list[str]]:
        for word in words & self._by_first_part.keys():
            yield from filter(words.issuperset, self._by_first_part[word])

    def are_named_in(self, text: str) -> bool:
        words = {word for pattern in _WORDS for word in pattern.findall(text)}
        return any(not all(map(_COMMONPLACE.fullmatch, key)) for key in self._among(words))

    def are_quoted_by(self, source: object) -> bool:
        if not isinstance(source, str) or not is_query(source):
            return False
        from sqlglot import exp, parse_one  # slow to import
        from sqlglot.errors import SqlglotError

        def is_used_as_key(literal: exp.Literal) -> bool:
            use = literal.find_ancestor(exp.EQ, exp.NEQ, exp.In, exp.Alias, exp.Values)
            names = use.find_all(exp.Identifier) if use else ()
            return any(name_key(name.name) in self._columns for name in names)

        try:
            literals = list(parse_one(source, dialect="duckdb").find_all(exp.Literal))
        except SqlglotError:
            literals = []
        as_keys = {each.name for each in literals if is_used_as_key(each)}
        return self.are_named_in(source) or any(self._among(as_keys))


def forget_in_texts(search: Search) -> None:
    keys = _Keys(search)
    _remove_queries(search, keys)
    _warn_of_queries_in_use(search, keys)
    _warn_of_other_texts(search, keys)


def _remove_queries(search: Search, keys: _Keys) -> None:
    """A query that only records where rows came from is replaced, if it quotes a key."""
    engine = search.session.engine
    for recorded in recorded_sources(engine, search.model):
        if not keys.are_quoted_by(recorded.source):
            continue
        search.record("query text", recorded.place.view, recorded.row_count)
        if not search.dry_run:
            rewrite_source(engine, recorded, WITHHELD, search.model)
            if recorded.place == VERSION_SOURCE:
                search.warnings.append(
                    "A version's source was a query that quoted a key, and is removed. To ablate"
                    " or retrain that version, pass `source`."
                )


def _warn_of_queries_in_use(search: Search, keys: _Keys) -> None:
    for use in sources_in_use(search.session.engine):
        if use.operation != "train" and keys.are_quoted_by(use.source):
            search.warnings.append(
                f"A query that was given to `{use.operation}` quotes a key. It is in use, so it"
                f" stays: replace it with `{use.operation}`."
            )


def _warn_of_other_texts(search: Search, keys: _Keys) -> None:
    engine = search.session.engine
    # A dry run has left these in place, and so has a run for another model.
    queries = [each.source for each in recorded_sources(engine) if keys.are_quoted_by(each.source)]
    spellings = [*queries, *(json.dumps(query, ensure_ascii=False) for query in queries)]
    naming = [
        column
        for column, texts in stored_texts(engine)
        if any(
            keys.are_named_in(text) and not any(each in text for each in spellings)
            for text in texts
        )
    ]
    if naming:
        search.warnings.append(
            f"A key is also written in {listed(naming)}, as a note or a category may have it."
            " `forget` does not rewrite those."
        )
