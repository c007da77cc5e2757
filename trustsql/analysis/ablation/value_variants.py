"""The variants that change values: `inject` plants errors, and `repair` corrects them."""

from collections import Counter
from collections.abc import Callable

from trustsql.analysis.ablation.entries import Entry, percent
from trustsql.analysis.ablation.expressions import errors_attributed_to
from trustsql.analysis.ablation.plan import Plan, Variant
from trustsql.analysis.ablation.removal_variants import name_of
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError
from trustsql.models.training.target import target_feature
from trustsql.sources.features.binding import Bound

_SHARES = (0.01, 0.05, 0.1)
_KINDS = ("null", "shuffle", "truncate", "duplicate", "flip_label", "sql")

Corruption = Callable[[TableName], Sql]  # from the picked rows to a version of the table


def inject(plan: Plan, entry: Entry) -> None:
    space, dataset = plan.space, plan.dataset
    label, corrupt = _corruption(plan, entry)
    dirty = plan.union(plan.checks.failures().values())
    clean_rows = plan.without(dirty).row_count
    checks = [check for check in plan.checks.all.values() if check.passes]
    for share in entry.shares(_SHARES):
        name, count = f"{name_of(entry, label)} {percent(share)}", round(share * clean_rows)
        if not count:
            space.messages.notes.append(f"Left out '{name}': there are too few clean rows.")
            continue
        tables, caught = [], Counter[str]()
        for seed in plan.options.seeds:
            picked = space.temporary(
                "versions.picked", rows=dataset.rows.table, dirty=dirty, seed=seed, count=count
            )
            with errors_attributed_to(entry.owner):
                tables.append(plan.changed(corrupt(picked)))
            for check in checks:
                with errors_attributed_to(f"On '{name}', the check '{check.name}'"):
                    caught[check.name] += space.engine.value(
                        "analysis/ablation/versions.caught",
                        rows=tables[-1].rows,
                        alias=dataset.alias,
                        passes=check.passes,
                        picked=picked,
                    )
        catches = [
            {"check_name": check, "rows_injected": count * len(tables), "rows_caught": rows}
            for check, rows in caught.items()
        ]
        arm = plan.redrawn(name, tables)
        plan.add(Variant(name=name, kind="inject", arm=arm, rows_changed=count, catches=catches))


def _corruption(plan: Plan, entry: Entry) -> tuple[str, Corruption]:
    space, rows = plan.space, plan.dataset.rows
    # YAML reads `kind: null` as no value, so that kind is the default.
    kind = entry.choice("kind", ("sql",) if "sql" in entry else _KINDS)
    if kind == "duplicate":
        return "inject duplicate:", lambda picked: space.sql(
            "versions.duplicated", rows=rows.table, picked=picked, after=2**62
        )
    target = plan.dataset.target
    is_target = kind == "flip_label" and target is not None and "column" not in entry
    column = target.name if target and is_target else rows.column(entry.text("column"))
    if kind == "sql":
        params = {"random": space.sql("versions.random_number")}
        value = plan.checks.per_row(entry.owner, entry.text("sql"), params)
    elif kind == "flip_label":
        labels = target if is_target else target_feature(space.engine, rows, column, None)[0]
        if labels is None or labels.kind != "category":
            raise TrustError(
                f"'{column}' is a quantity, so it has no label to flip. Inject `shuffle` or `sql`.",
                code="unsupported",
            )
        bound = Bound(labels, column, rows.columns[column])
        classes = space.temporary("versions.classes", rows=rows.table, bound=bound)
        value = space.sql("versions.other_class", classes=classes, bound=bound)
    else:
        value = space.sql(f"versions.{kind}_value", column=column, sql_type=rows.columns[column])
    return f"inject {kind}: {column}", lambda picked: space.sql(
        "versions.corrupted",
        rows=rows.table,
        alias=plan.dataset.alias,
        picked=picked,
        column=column,
        value=value,
    )


def repair(plan: Plan, entry: Entry) -> None:
    """A repair is compared with the full table. Random removals give only its row-set variance."""
    rows, check = plan.dataset.rows, plan.checks.named(entry.text("check"))
    if "set" in entry and ("column" in entry or "sql" in entry):
        raise UsageError(f"{entry.owner} takes `set`, or `column` and `sql`, not both.")
    given = entry.mapping("set") or {entry.text("column"): entry.text("sql")}
    values = {
        rows.column(column): plan.checks.per_row(entry.owner, str(text), check.params)
        for column, text in given.items()
    }
    if check.failures is None:
        return
    name = name_of(entry, f"repair: {check.name}")
    repaired = plan.space.sql(
        "versions.repaired",
        rows=rows.table,
        alias=plan.dataset.alias,
        failures=check.failures,
        values=values,
    )
    with errors_attributed_to(entry.owner):
        table = plan.changed(repaired)
    if table is plan.full_table:
        plan.space.messages.warnings.append(f"'{name}' changes no value. Check its SQL.")
    plan.add(
        Variant(
            name=name,
            kind="repair",
            arm=plan.fixed(name, table),
            rows_changed=plan.size(check.failures),
            control=plan.control(check.failures),
            is_compared_with_control=False,
        )
    )
