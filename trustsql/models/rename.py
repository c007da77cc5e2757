"""The `rename` operation."""

from collections.abc import Iterator
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.dbt_nodes import read_makers, save_maker, views_of_versions
from trustsql.catalog.dbt_views import create_versions_view
from trustsql.catalog.renaming import (
    definitions_naming,
    has_history,
    rename_model,
    rename_schedule,
)
from trustsql.catalog.schedules import read_schedules
from trustsql.catalog.stored_versions import find_model
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError, listed
from trustsql.metrics.verdict.update import update_verdict
from trustsql.models.creation import require_model_name
from trustsql.results import Result, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class Renaming(Result):
    model: str
    previous_name: str

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"'{self.previous_name}' is now '{self.model}', with all its history. Change the name"
            " in your own scripts and dbt configs too."
        )


def rename(session: Session, model: str, to: str, *, note: str | None = None) -> Renaming:
    """Give a model another name. Its versions, runs, causes, settings and schedules go with it.

    Args:
        to: The new name.
    """
    engine = session.engine
    require_model_name(to)
    with engine.transaction():
        find_model(engine, model)
        if to == model:
            raise UsageError(f"The model is already named '{to}'.")
        if has_history(engine, to):
            raise TrustError(
                f"The name '{to}' is taken, and two histories cannot be merged. Choose another, or"
                " `rename` that model first.",
                code="already_exists",
            )
        notes = _rename_schedules(engine, model, to) + _follow_in_dbt(engine, model, to)
        rename_model(engine, model, to)
        update_verdict(engine, to)
        audit.record(session, "ml.rename", to, previous_name=model, note=note)
        warnings = [
            f"These views or macros still name '{model}': {listed(stale)}. Make them again."
            for stale in [definitions_naming(engine, model)]
            if stale
        ]
    return Renaming(model=to, previous_name=model, notes=notes, warnings=warnings)


def _rename_schedules(engine: Engine, model: str, to: str) -> list[str]:
    """A default name follows the model's, so that setting the schedule again adds no second one."""
    schedules, notes = read_schedules(engine), []
    for name, each in schedules.items():
        if each.model == model and name == f"{model} {each.job}":
            if (new := f"{to} {each.job}") in schedules:
                raise TrustError(
                    f"The schedule '{name}' would become '{new}', which exists. Remove one first.",
                    code="already_exists",
                )
            rename_schedule(engine, model, name, new)
            notes.append(f"The schedule '{name}' is now '{new}'.")
    return notes


def _follow_in_dbt(engine: Engine, model: str, to: str) -> list[str]:
    """The node that makes the model goes on making it, and its view lists the same versions."""
    maker = next((each for each in read_makers(engine) if each.model == model), None)
    if maker:
        node = TableName(engine.database, maker.schema, maker.name)
    elif len(schemas := views_of_versions(engine, model)) == 1:  # from before nodes were recorded
        node = TableName(engine.database, schemas[0], model)
        save_maker(engine, model, node, node.schema)
    else:
        return []
    if (found := find_exactly(engine, node)) and found.is_view:
        create_versions_view(engine, found.table, to)
    return [
        f"The dbt node '{node}' now makes '{to}'. If its config has `model`, change that before"
        f" the next build, which would otherwise make a new '{model}'."
    ]
