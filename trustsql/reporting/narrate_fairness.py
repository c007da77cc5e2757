"""The `narrate_fairness` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trustsql.catalog.assistant import save_narrative
from trustsql.catalog.runs import Run, read_scoring_run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.views import read_view
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import Code, TrustError, suggestion
from trustsql.metrics.fairness.rates import NO_FLAG, REVIEW
from trustsql.monitoring.disclosure import Disclosure
from trustsql.monitoring.small_groups import ROUNDED, TOO_FEW_ROWS
from trustsql.reporting.assistant.client import NARRATE, Prompt, RejectedError, consult, require_on
from trustsql.reporting.assistant.vetting import hides_flags, objection, sentence_count
from trustsql.reporting.limits import judged_groups
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_MOST_GROUPS = 12
_MOST_SENTENCES = 3
_ERROR_RATES = ("false_positive_rate", "false_negative_rate")
_INSTRUCTIONS = """\
You are given figures that compare how a model treats groups of people. Explain them to a manager \
in two or three plain sentences. Start with any group that is flagged for review. Use only numbers \
that you are given, copied exactly, in digits. Do not round, add, subtract, divide or count, and \
write no number as a word. Do not say whether the model is just or lawful, and do not guess at \
causes. Write the sentences and nothing else."""


@dataclass(kw_only=True)
class Narratives(Result):
    model: str
    run_id: int
    narratives: list[Row] = field(default_factory=list)

    def rows(self) -> list[Row]:
        return self.narratives

    def summary(self) -> Iterator[str | Table]:
        for row in self.narratives:
            yield (
                f"By '{row['attribute']}', in the words of '{row['language_model']}':"
                f" {row['narrative']}"
            )


def narrate_fairness(
    session: Session, model: str, run: int | None = None, *, attribute: str | None = None
) -> Narratives:
    """Ask the assistant to explain a run's fairness check in words, and store them beside it.

    Args:
        attribute: Only this attribute's check. By default, each.
    """
    require_on()
    past = read_scoring_run(session.engine, model, run)
    checks: dict[str, list[Row]] = {}
    for row in Disclosure(session.engine, model).rows("fairness", run_id=past.run_id):
        if row["group_value"] is not None:
            checks.setdefault(row["attribute"], []).append(row)
    if not checks:
        raise TrustError(
            f"Run {past.run_id} has no measured groups to explain. Run `set_fairness`, then"
            " `fairness`.",
            code="not_configured",
        )
    chosen = [name for name in checks if attribute is None or name_key(name) == name_key(attribute)]
    if attribute is not None and not chosen:
        raise TrustError(
            f"Run {past.run_id} has no check of '{attribute}'. {suggestion(attribute, checks)}",
            code="not_found",
        )
    _require_current(session.engine, past, [row for name in chosen for row in checks[name]])
    result = Narratives(model=model, run_id=past.run_id)
    code: Code = "assistant_failed"
    for name in chosen:
        try:
            result.narratives.append(_narrate(session, past, checks[name]))
        except TrustError as error:
            code = error.code
            result.warnings.append(f"There is no narrative for '{name}'. {error}")
            if not isinstance(error, RejectedError):
                break  # the next would fail in the same way, and as slowly
    if not result.narratives:
        raise TrustError(" ".join([*result.warnings, "The figures are unchanged."]), code=code)
    return result


def _require_current(engine: Engine, run: Run, groups: Sequence[Row]) -> None:
    """Words about the stored flags would contradict the verdict, which follows today's limit."""
    measured = read_view(engine, "fairness", run_id=run.run_id)
    limit = read_settings(engine, run.model).fairness_ratio
    if any(row["has_changed"] for row in judged_groups(groups, measured, limit)):
        raise TrustError(
            f"`fairness_ratio` has changed since run {run.run_id} was checked, and other groups"
            " are flagged now. Check it again with `fairness` first.",
            code="source_changed",
        )


def _narrate(session: Session, run: Run, groups: Sequence[Row]) -> Row:
    engine, prompt = session.engine, Prompt(_INSTRUCTIONS, _figures(groups), reply_tokens=300)
    check = {name: groups[0][name] for name in ("run_id", "check_id", "attribute")}
    with consult(session, run.model, NARRATE, prompt, **check) as answer:
        text = " ".join(answer.text.split())
        fault = objection(text, prompt.material, _group_counts(groups))
        sentences = sentence_count(text, (row["group_value"] for row in groups))
        if not text or not text.isprintable() or sentences > _MOST_SENTENCES:
            fault = fault or "is not a few plain sentences"
        if hides_flags(text, [row["group_value"] for row in groups if row["status"] == REVIEW]):
            fault = fault or "leaves out the groups that are flagged"
        if fault:
            raise RejectedError(f"The assistant's text {fault}, so it is not shown.")
        row = check | {"narrative": text, "language_model": answer.language_model}
        save_narrative(engine, **row)
    return row


def _group_counts(groups: Sequence[Row]) -> set[int]:
    """The numbers of all groups, flagged ones and others, if every group is described."""
    if len(groups) > _MOST_GROUPS or any(row["withheld"] == TOO_FEW_ROWS for row in groups):
        return set()
    flagged = sum(row["status"] == REVIEW for row in groups)
    return {len(groups), flagged, len(groups) - flagged}


def _figures(groups: Sequence[Row]) -> str:
    """The figures, rounded as on the page, so that the language model only copies them."""
    first = groups[0]
    ranked = sorted(groups, key=lambda row: (row["status"] != REVIEW, -row["row_count"]))
    against = "control" if first["is_control"] is not None else "highest"
    lines = [
        f"Groups by '{first['attribute']}'. To be selected is to get the favourable answer,"
        f" '{first['favourable']}'. A ratio compares a group's rate with the {against} group's.",
        *map(_group_line, ranked[:_MOST_GROUPS]),
    ]
    if ranked[_MOST_GROUPS:]:
        lines.append("There are more groups, which are not listed here.")
    return "\n".join(lines)


def _group_line(row: Row) -> str:
    if row["withheld"] == TOO_FEW_ROWS:
        flag = " One of them is flagged for review." if row["status"] == REVIEW else ""
        return f"Some groups are too small to be named or described.{flag}"
    parts = [f"Group '{row['group_value']}': {row['row_count']:,} rows"]
    if row["status"] not in {REVIEW, NO_FLAG}:
        return f"{parts[0]}, not enough data to compare."
    if row["selection_rate"] is not None:
        parts.append(f"{row['selection_rate']:.1%} selected")
    if row["ratio"] is not None:
        parts.append(f"ratio {row['ratio']:.3f}")
    parts += [
        f"{name.replace('_', ' ')} {row[name]:.1%}"
        for name in _ERROR_RATES
        if row[name] is not None
    ]
    if row["withheld"]:
        parts.append("rates are rounded" if row["withheld"] == ROUNDED else "figures are withheld")
    chance = "could" if row["could_be_chance"] else "does not"
    flag = f"flagged for review, and chance {chance} explain the gap"
    return ", ".join([*parts, flag if row["status"] == REVIEW else "not flagged"]) + "."
