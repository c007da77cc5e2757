"""Forgets rows among copied outcomes, and among those that an ablation flagged."""

from trustsql.catalog.forgetting import remove_flags
from trustsql.catalog.outcomes import outcomes_copy
from trustsql.catalog.views import read_view
from trustsql.engines.names import find_exactly
from trustsql.runs.forgetting.search import Search
from trustsql.sources.opening import open_in_place


def forget_in_outcomes(search: Search) -> None:
    """Only outcomes that came as a data frame were copied. The rest are the user's own."""
    engine = search.session.engine
    for row in read_view(engine, "outcome_sources"):
        copy = outcomes_copy(engine, row["model"])
        if search.covers(row["model"]) and find_exactly(engine, copy):
            search.remove(search.find_in("copied outcomes", copy, f"'{row['model']}'"))


def forget_in_flags(search: Search) -> None:
    engine = search.session.engine
    for ablation in engine.rows("runs/forgetting/search.flag_shapes"):
        if not search.covers(ablation.pop("model")):
            continue
        number = ablation["ablation_id"]
        query = engine.render("runs/forgetting/search.flagged_rows", **ablation)
        with open_in_place(engine, query, f"ablation {number}") as flagged:
            if (match := search.find("flagged rows", flagged)) and not search.dry_run:
                remove_flags(engine, number, match.rows)
