"""Finds the keys in text: a recorded query may spell out whole rows, and a note may name one."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from trustsql.column_names import name_key
from trustsql.errors import listed
from trustsql.results import Row
from trustsql.runs.forgetting.search import Search
from trustsql.sources.opening import is_query

WITHHELD = "a query, removed by forget"
_WORDS = (re.compile(r"""[^"'\\]+"""), re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*"))
# Such a key is in any text by chance, so it counts only where a query uses it as a key.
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
        try:
            literals = list(parse_one(source, dialect="duckdb").find_all(exp.Literal))
        except SqlglotError:
            literals = []
        as_keys = {each.name for each in literals if self._is_used_as_key(each)}
        return self.are_named_in(source) or any(self._among(as_keys))

    def _is_used_as_key(self, literal: exp.Literal) -> bool:
        use = literal.find_ancestor(exp.EQ, exp.NEQ, exp.In, exp.Alias, exp.Values)
        names = use.find_all(exp.Identifier) if use else ()
        return any(name_key(name.name) in self._columns for name in names)


def forget_in_texts(search: Search) -> None:
    keys = _Keys(search)
    withheld = _withhold_sources(search, keys)
    _name_the_rest(search, keys, withheld)


def _withhold_sources(search: Search, keys: _Keys) -> set[str]:
    """A query that only records where rows came from can go. Gives those that do."""
    engine, withheld = search.session.engine, set()
    for table in ("_runs", "_versions", "_backgrounds", "_ablations"):
        for source in filter(keys.are_quoted_by, _texts(search, table, "source")):
            withheld.add(source)
            own = [where | {"source": source} for where in _scopes(search, table)]
            row_count = sum(len(engine.select(table, **where)) for where in own)
            if row_count:
                search.record("query text", f"trust.{table[1:]}", row_count)
            if search.dry_run or not row_count:
                continue
            for where in own:
                engine.update(table, where, source=WITHHELD)
            if table == "_backgrounds":  # notes on SHAP values name their background's source
                for noted in ("_runs", "_explanations"):
                    engine.run(
                        "runs/forgetting/texts.replace_in_notes",
                        table=engine.table(noted),
                        old=" ".join(source.split()),
                        new=WITHHELD,
                    )
            if table == "_versions":
                search.warnings.append(
                    "A version's source was a query that quoted a key, and is removed. To ablate"
                    " or retrain that version, pass `source`."
                )
    for version in engine.select("_versions"):
        recipe = json.loads(version["recipe"])
        if keys.are_quoted_by(recipe.get("holdout")):
            withheld.add(version["recipe"])
            if search.covers(version["model"]):
                search.record("query text", "trust.versions", 1)
                if not search.dry_run:
                    where = {"version_id": version["version_id"]}
                    engine.update("_versions", where, recipe=recipe | {"holdout": WITHHELD})
    return withheld


def _scopes(search: Search, table: str) -> list[Row]:
    """Conditions for the table's rows that belong to the models in question."""
    if search.model is None:
        return [{}]
    if table != "_backgrounds":
        return [{"model": search.model}]
    versions = search.session.engine.select("_versions", model=search.model)
    return [{"version_id": version["version_id"]} for version in versions]


def _name_the_rest(search: Search, keys: _Keys, withheld: set[str]) -> None:
    engine = search.session.engine
    in_use = {
        "set_outcomes": map(json.loads, _texts(search, "_outcome_sources", "definition")),
        "schedule": map(json.loads, _texts(search, "_schedules", "arguments")),
    }
    for operation, definitions in in_use.items():
        if _any_quotes(keys, definitions):
            search.warnings.append(
                f"A query that was given to `{operation}` quotes a key. It is in use, so it stays:"
                f" replace it with `{operation}`."
            )
    naming = [
        f"trust.{table}.{column}"
        for table, column in map(
            dict.values, engine.rows("runs/forgetting/texts.text_columns", database=engine.database)
        )
        if any(map(keys.are_named_in, set(_texts(search, table, column)) - withheld))
    ]
    if naming:
        search.warnings.append(
            f"A key is also written in {listed(naming)}, as a note or a category may have it."
            " `forget` does not rewrite those."
        )


def _any_quotes(keys: _Keys, definitions: Iterable[Row]) -> bool:
    return any(keys.are_quoted_by(each.get("source")) for each in definitions)


def _texts(search: Search, table: str, column: str) -> list[str]:
    engine = search.session.engine
    found = engine.rows("runs/forgetting/texts.different", table=engine.table(table), column=column)
    return [row["text"] for row in found]
