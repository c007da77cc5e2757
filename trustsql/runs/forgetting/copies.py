"""Forgets rows among copied outcomes, and among those that an ablation flagged."""

import json

from trustsql.catalog.forgetting import is_in_catalog, remove_flags
from trustsql.catalog.views import read_view
from trustsql.engines.names import find_table
from trustsql.runs.forgetting.search import Search
from trustsql.sources.opening import is_name, open_in_place


def forget_in_outcomes(search: Search) -> None:
    """Only outcomes that came as a data frame were copied. The rest are the user's own."""
    engine = search.session.engine
    for row in read_view(engine, "outcome_sources"):
        source = json.loads(row["definition"])["source"]
        found = is_name(source) and search.covers(row["model"]) and find_table(engine, source)
        if found and is_in_catalog(engine, found.table) and not found.is_view:
            search.remove(search.find_in("copied outcomes", found.table, f"'{row['model']}'"))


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
