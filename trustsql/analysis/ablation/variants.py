"""Lists the kinds of variant, and adds those that the user asked for to a plan."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from trustsql.analysis.ablation import removal_variants, value_variants
from trustsql.analysis.ablation.entries import Entry
from trustsql.analysis.ablation.plan import Plan
from trustsql.analysis.ablation.shapley import shapley
from trustsql.errors import UsageError, suggestion

# For each kind, the function that adds it to a plan, and its options.
# A bare value is the first option.
VARIANTS: dict[str, tuple[Callable[[Plan, Entry], None], Sequence[str]]] = {
    "drop_each": (removal_variants.drop_each, ["checks"]),
    "drop_all": (removal_variants.drop_all, ["name"]),
    "drop_steps": (removal_variants.drop_steps, ["checks", "name"]),
    "drop_all_but_each": (removal_variants.drop_all_but_each, ["checks"]),
    "drop_groups": (removal_variants.drop_groups, ["column", "values"]),
    "sweep_score": (removal_variants.sweep_score, ["score", "worst", "shares", "cutoffs", "name"]),
    "sweep_step": (removal_variants.sweep_step, ["check", "param", "values"]),
    "inject": (value_variants.inject, ["kind", "column", "sql", "shares", "name"]),
    "shapley": (shapley, ["checks", "budget", "orders"]),
    "repair": (value_variants.repair, ["check", "column", "sql", "set", "name"]),
}


def add_variants(plan: Plan) -> None:
    wanted = plan.options.variants
    if wanted is None:
        wanted = ["drop_each", "drop_all"] if len(plan.checks.failures()) > 1 else ["drop_each"]
    entries = []
    for kind, given in _each(wanted):
        if kind not in VARIANTS:
            raise UsageError(f"There is no variant named '{kind}'. {suggestion(kind, VARIANTS)}")
        add, keys = VARIANTS[kind]
        entries.append(
            (add, Entry(f"The variant '{kind}'", None if given is True else given, keys))
        )
    for add, entry in entries:
        add(plan, entry)
    if not plan.variants:
        plan.space.messages.warnings.append("No variant is left to compare with the full table.")


def _each(wanted: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(wanted, Mapping):
        yield from ((str(kind), given) for kind, given in wanted.items())
        return
    for variant in wanted:
        if isinstance(variant, str) and variant.lstrip().startswith("{"):
            try:  # a DuckDB list cannot mix text with structs, so it holds JSON
                variant = json.loads(variant)
            except ValueError as error:
                raise UsageError(f"The variant {variant:.200} is not valid JSON.") from error
        if isinstance(variant, str):
            yield variant, None
        elif isinstance(variant, Mapping):
            present = {kind: given for kind, given in variant.items() if given is not None}
            yield from _each(present or variant)
        else:
            raise UsageError(f"A variant is a name or a one-key mapping, not {variant!r:.80}.")
