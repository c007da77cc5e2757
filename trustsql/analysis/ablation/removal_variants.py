"""The variants that remove rows."""

from dataclasses import replace
from decimal import Decimal

from trustsql.analysis.ablation.entries import Entry, percent
from trustsql.analysis.ablation.expressions import errors_attributed_to
from trustsql.analysis.ablation.plan import Plan, RowSet, Variant
from trustsql.catalog.feature import number_text
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.sources.features.binding import is_number_type

MOST_GROUPS = 50
_WORST_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def chosen_failures(plan: Plan, entry: Entry) -> dict[str, TableName]:
    if not plan.checks.all:
        raise UsageError(f"{entry.owner} needs `checks`, such as {{'age_ok': 'age >= 18'}}.")
    return plan.checks.failures(entry.texts("checks") if "checks" in entry else None)


def name_of(entry: Entry, default: str) -> str:
    return entry.text("name") if "name" in entry else default


def remove(plan: Plan, name: str, kind: str, removed: RowSet) -> None:
    table = plan.without(removed)
    if not table.row_count:
        plan.space.messages.notes.append(f"Left out '{name}': it would remove every row.")
        return
    arm, control = plan.fixed(name, table), plan.control(removed)
    plan.add(
        Variant(name=name, kind=kind, arm=arm, rows_removed=plan.size(removed), control=control)
    )


def drop_each(plan: Plan, entry: Entry) -> None:
    for name, failures in chosen_failures(plan, entry).items():
        remove(plan, name, "drop_each", failures)


def drop_all(plan: Plan, entry: Entry) -> None:
    if failures := chosen_failures(plan, entry):
        remove(plan, name_of(entry, "drop_all"), "drop_all", plan.union(failures.values()))


def drop_steps(plan: Plan, entry: Entry) -> None:
    name = name_of(entry, "drop_steps: " + " + ".join(entry.texts("checks")))
    if failures := chosen_failures(plan, entry):
        remove(plan, name, "drop_steps", plan.union(failures.values()))


def drop_all_but_each(plan: Plan, entry: Entry) -> None:
    """Measure what dropping each check's failures adds, once all other failures are dropped."""
    failures = chosen_failures(plan, entry)
    everything = plan.union(failures.values())
    if not plan.without(everything).row_count:
        plan.space.messages.notes.append("Left out 'drop_all_but_each': every row fails a check.")
        return
    drop_each(plan, entry)  # `redundant` is said only of a check that helps alone
    for check in failures:
        name = f"drop_all_but: {check}"
        others = plan.union(rows for other, rows in failures.items() if other != check)
        arm = plan.fixed(name, plan.without(others))
        plan.add(
            Variant(
                name=name,
                kind="drop_all_but_each",
                arm=arm,
                rows_removed=plan.size(others),
                base=arm,
                tested=plan.fixed("drop_all", plan.without(everything)),
                control=plan.control(everything, base=others),
                alone=check,
            )
        )


def drop_groups(plan: Plan, entry: Entry) -> None:
    rows, space = plan.dataset.rows, plan.space
    column = rows.column(entry.text("column"))
    place = {"rows": rows.table, "column": column}
    if "values" in entry:
        values = entry.values("values")
    else:
        found = space.engine.rows("analysis/ablation/sets.groups", **place, limit=MOST_GROUPS + 1)
        if len(found) > MOST_GROUPS:
            raise TrustError(
                f"'{column}' has more than {MOST_GROUPS} values. List those to drop in `values`.",
                code="limit_exceeded",
            )
        values = [row["value"] for row in found]
    for value in values:
        text = None if value is None else _shown(value)
        name = f"{column} is null" if text is None else f"{column} = {text}"
        with errors_attributed_to(entry.owner):
            group = space.temporary(
                "sets.in_group", **place, text=text, sql_type=rows.columns[column]
            )
        if plan.size(group):
            remove(plan, name, "drop_groups", group)
        else:
            space.messages.notes.append(f"Left out '{name}': no training row has that value.")


def sweep_score(plan: Plan, entry: Entry) -> None:
    dataset, space, text = plan.dataset, plan.space, entry.text("score")
    column = dataset.rows.find(text)
    score = (
        space.sql("sets.column", column=column)
        if column
        else plan.checks.per_row(entry.owner, text, {})
    )
    if not is_number_type(sql_type := plan.checks.type_of(entry.owner, score)):
        raise TrustError(
            f"{entry.owner} needs a number as its `score`, not a {sql_type}.",
            code="invalid_argument",
        )
    if "shares" in entry and "cutoffs" in entry:
        raise UsageError(f"{entry.owner} takes `shares` or `cutoffs`, not both.")
    is_low, label = entry.choice("worst", ("low", "high")) == "low", name_of(entry, text)
    with errors_attributed_to(entry.owner):
        scores = space.temporary(
            "sets.scores", rows=dataset.rows.table, alias=dataset.alias, score=score, is_low=is_low
        )
    if "cutoffs" in entry:
        for cutoff in entry.numbers("cutoffs"):
            beyond = space.sql("sets.beyond", scores=scores, cutoff=cutoff, is_low=is_low)
            name = f"{label} {'<' if is_low else '>'} {number_text(cutoff)}"
            remove(plan, name, "sweep_score", beyond)
        return
    for share in entry.shares(_WORST_SHARES):
        worst = space.sql("sets.worst", scores=scores, count=round(share * dataset.row_count))
        name = f"{label}: {'lowest' if is_low else 'highest'} {percent(share)}"
        remove(plan, name, "sweep_score", worst)


def sweep_step(plan: Plan, entry: Entry) -> None:
    check = plan.checks.named(entry.text("check"))
    param = entry.text("param")
    if param not in check.params:
        raise UsageError(
            f"{check.entry.owner} has no parameter '{param}'. {suggestion(param, check.params)}"
        )
    for value in entry.values("values"):
        name = f"{check.name}: {param} = {_shown(value)}"
        swept = plan.checks.flagged(replace(check, params=check.params | {param: value}))
        if swept.failures or swept.failing_rows == 0:
            remove(plan, name, "sweep_step", swept.failures or plan.nothing)
        else:
            plan.space.messages.notes.append(f"Left out '{name}': {swept.note}.")


def _shown(value: object) -> str:
    if isinstance(value, float | Decimal):
        return number_text(float(value))
    return str(value).lower() if isinstance(value, bool) else str(value)
