"""The `explain` operation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.runs import Run, read_scoring_run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.coded_rows import MAX_FEATURES
from trustsql.engines.engine import Engine
from trustsql.engines.functions import running
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.effect_basis import EffectBasis, basis_of
from trustsql.models.prediction import is_brief, model_for_job
from trustsql.models.questions import as_scored_in, ask, no_reasons
from trustsql.models.reason_codes import with_letter, wordings
from trustsql.results import Result, Row, Table
from trustsql.scoring.reason_notes import without_reasons
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, Label, bind, require_numbers, text_columns
from trustsql.sources.features.keys import key_pair
from trustsql.sources.opening import Source, open_row, open_run, open_source
from trustsql.sources.relation import Relation
from trustsql.udfs.letters import scorer_for
from trustsql.udfs.question import Question

_ANSWER = ("prediction", "probability", "positive_probability", "base_value", "units")
_WORDING = ("reason_code", "reason_sentence", "reason_code_rank")
_EFFECT = ("feature", "feature_value", "typical", "effect")


@dataclass(kw_only=True)
class Explanation(Result):
    """`effects` has a row per source row and reason. A row with no reason has one, left empty."""

    model: str
    version: int
    method: str
    toward: str | None
    key_columns: list[str]
    effects: list[Row]

    def rows(self) -> list[Row]:
        return self.effects

    def summary(self) -> Iterator[str | Table]:
        for number, group in groupby(self.effects, lambda row: row["source_row"]):
            effects = list(group)
            first = effects[0]
            name = ", ".join(f"{key} {first[key]}" for key in self.key_columns) or f"Row {number}"
            if first.get("probability", 0) is None:
                yield f"{name}: '{first['prediction']}'."
                continue
            if "probability" in first:
                answer = f"'{first['prediction']}', with probability {first['probability']:.3f}"
                about = self.toward or first["prediction"]
                units = f"the {first.get('units', 'probability')} of '{about}'"
            else:
                answer = f"{first['prediction']:,.6g}"
                units = f"the {first.get('units', 'prediction')}"
            if first["feature"] is None:
                yield f"{name}: {answer}. No single feature adds to {units}."
            elif self.method == "shap":
                columns = [column for column in _EFFECT if column != "typical"]
                title = f"SHAP values on {units}, from a base of {first['base_value']:,.6g}:"
                shown = [{column: row[column] for column in columns} for row in effects]
                yield Table(shown, f"{name}: {answer}. {title}", bar="effect")
            else:
                columns = [name for name in _EFFECT if name != "typical" or self.method == name]
                shown = [{column: row[column] for column in columns} for row in effects]
                yield Table(shown, f"{name}: {answer}. Effects on {units}:", bar="effect")
            letter = (row for row in effects if row.get("reason_code"))
            for row in sorted(letter, key=lambda row: row["reason_code_rank"]):
                yield f"{row['reason_code']}: {row['reason_sentence']}"
        if not self.effects:
            yield "The source has no rows."


def explain(
    session: Session,
    model: str,
    row: Mapping[str, Any] | None = None,
    *,
    source: Source | None = None,
    run: int | None = None,
    key: Mapping[str, Any] | Label | None = None,
    top: int = 8,
    toward: Label | None = None,
    method: str | None = None,
    version: int | None = None,
) -> Explanation:
    """Show the answer for one row or a few, and each feature's effect on it.

    Args:
        row: One row, as a value for each feature.
        key: Which row of a past run: its key's value, or a value for each of some columns.
        top: How many effects to show for each row.
    """
    engine = session.engine
    if sum(given is not None for given in (row, source, key)) != 1:
        raise UsageError("Pass one of `row`, `source`, or `key` (with `run` for an earlier run).")
    if top < 1:
        raise UsageError(f"`top` must be 1 or more, not {top}.")
    opened: AbstractContextManager[Relation]
    if key is not None:
        past = read_scoring_run(engine, model, run)
        stored = _as_it_was(engine, past, version)
        opened = _past_rows(engine, stored, past, key)
    elif run is not None:
        raise UsageError("`run` needs `key`, which says which of its rows to explain.")
    else:
        stored = read_version(engine, model, version)
        texts = text_columns(stored.features)
        opened = (
            open_row(engine, row or {}) if source is None else open_source(engine, source, texts)
        )

    question = ask(engine, stored, len(stored.features), toward, method)
    scored_with = past.settings if key is not None and past.kind == "score" else {}
    question = with_letter(
        stored,
        question,
        min(scored_with.get("letter_length", top), len(stored.features)),
        is_format_1=bool(scored_with) and "sums_codes" not in scored_with,
    )
    with opened as rows:
        count, most = engine.count(rows.table), read_settings(engine, model).explain_rows
        if key is not None and not count:
            raise TrustError(
                f"Run {past.run_id} has no row with the key {key!r}.", code="not_found"
            )
        if count > most:
            raise TrustError(
                f"The source has {count:,} rows, and `explain` takes at most {most:,}. Use `score`"
                " or the table function trust.explain, or raise `explain_rows` with `configure`.",
                code="limit_exceeded",
            )
        found, basis = effects_of(session, stored, rows, question, top)
    key_columns = [
        name for name in rows.among(stored.keys or stored.id_columns) if found and name in found[0]
    ]
    return Explanation(
        model=model,
        version=stored.version,
        method=question.method,
        toward=_toward_label(stored, question),
        key_columns=key_columns,
        notes=list(_notes(stored, question, basis, found)),
        effects=[_effect_row(each, key_columns) for each in found],
    )


def effects_of(
    session: Session, version: Version, rows: Relation, question: Question, top: int
) -> tuple[list[Row], EffectBasis | None]:
    """The `top` effects of each of a few rows, and what they mean."""
    engine, count = session.engine, session.engine.count(rows.table)
    bounds = bind(version.features, rows, version)
    require_numbers(engine, rows.table, bounds)
    scorer = scorer_for(model_for_job(session, version, question, count), question)
    tuned = not is_brief(session, version, question, count)
    basis = basis_of(engine, version, question, tuned=tuned)
    with engine.gathered(rows.table, max(count, 1)) as table, running(scorer) as job:
        query = effects_query(engine, version, table, bounds, job, question, basis)
        found = engine.rows(
            "scoring/explain.largest", effects=query, top=top, has_codes=bool(question.letter)
        )
    return found, basis


def _notes(
    version: Version, question: Question, basis: EffectBasis | None, found: Sequence[Row]
) -> Iterator[str]:
    yield str(basis) if basis else no_reasons(version)
    if basis and not basis.shap and (label := basis.scale.toward) is not None:
        firsts = [row for row in found if row["effect_rank"] == 1]
        given = [row for row in firsts if str(row["prediction"]).lower() == label.lower()]
        yield from without_reasons(label, len(given), sum(not row["effect"] for row in given))


def effects_query(
    engine: Engine,
    version: Version,
    source: TableName | Sql,
    bounds: Sequence[Bound],
    job: int,
    question: Question,
    basis: EffectBasis | None,
) -> Sql:
    typical = [
        each.text_of(value) for each, value in zip(version.features, version.typical, strict=True)
    ]
    return engine.render(
        "models/predictions.effects",
        source=source,
        bounds=bounds,
        job=job,
        version=version,
        typical_texts=typical,
        wordings=wordings(version) if question.letter else [],
        question=question,
        basis=basis,
        most_features=MAX_FEATURES,
    )


def _toward_label(version: Version, question: Question) -> str | None:
    return None if question.toward is None else version.target.labels[question.toward]


def _effect_row(found: Row, key_columns: Sequence[str]) -> Row:
    answer = {name: found[name] for name in ("source_row", *key_columns, *_ANSWER) if name in found}
    return answer | {
        name: found[name] if found["effect"] else None
        for name in (*_EFFECT, "effect_rank", *_WORDING)
        if name in found
    }


def _as_it_was(engine: Engine, past: Run, asked_version: int | None) -> Version:
    """The run's version, with the threshold and the typical values that the run used."""
    if asked_version not in {None, past.version}:
        raise TrustError(
            f"Run {past.run_id} used version {past.version}. Leave `version` out.",
            code="invalid_argument",
        )
    return as_scored_in(read_version(engine, past.model, past.version), past)


@contextmanager
def _past_rows(
    engine: Engine, version: Version, past: Run, key: Mapping[str, Any] | Label
) -> Iterator[Relation]:
    if not isinstance(key, Mapping):
        outcomes = read_outcomes(engine, version.model)
        known = version.keys or (outcomes.keys if outcomes else version.id_columns)
        if len(known) != 1:
            has = f"the keys {listed(known)}" if known else "no key"
            raise TrustError(
                f'{version} has {has}. Give `key` with column names: {{"id": 7}}.',
                code="invalid_argument",
            )
        key = {known[0]: key}
    with open_run(engine, past.run_id, as_written=True) as rows, open_row(engine, key) as wanted:
        pairs = [key_pair(engine, name, rows, wanted) for name in key]
        query = engine.render(
            "scoring/explain.by_key", rows=rows.table, wanted=wanted.table, pairs=pairs
        )
        with open_source(engine, query) as found:
            yield found
