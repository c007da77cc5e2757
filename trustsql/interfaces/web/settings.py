"""The settings page: outcomes, groups, and help in choosing them."""

from itertools import takewhile

from fastapi import APIRouter, Request, Response

from trustsql.catalog.fairness import check_name, read_fairness
from trustsql.catalog.numbers import latest_run_id
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.errors import UsageError
from trustsql.interfaces.web.choices import one_of, rows_named, runs_and_tables
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.outcomes import outcomes_form
from trustsql.interfaces.web.showing import Reply, notice_of, page, reply_to
from trustsql.metrics.fairness.attributes import SIDES
from trustsql.reporting.evidence import shown_version
from trustsql.results import Row

router = APIRouter()


@router.get("/settings")
def settings(request: Request, database: TheDatabase, model: str, table: str = "") -> Response:
    entered = (
        reply_to(request, "settings/outcomes").entries
        or reply_to(request, "settings/columns").entries
    )
    with database.visit(model) as visit:
        engine = visit.engine
        version = shown_version(engine, model)
        stored = read_version(engine, model, version["version"])
        checks = _checks(engine, stored)
        shown: Row = {
            "outcomes": outcomes_form(engine, stored, entered, table),
            "checks": list(checks),
            "columns": [name for name, check in checks.items() if len(check) == 1],
            "groups": _saved_groups(engine, model),
            "row_choices": runs_and_tables(engine, model),
            "suggestions": read_view(engine, "suggestions", model=model, version=stored.version),
            "proxies": read_view(engine, "proxies", model=model, version=stored.version),
        }
    return page(request, "settings", version=version, stored=stored, sides=SIDES, **shown)


def _saved_groups(engine: Engine, model: str) -> Entries:
    groups = read_fairness(engine, model)
    if groups is None:
        return Entries()
    return Entries.of(
        check=list(map(check_name, groups.checks)),
        favourable=groups.favourable,
        decision=groups.decision,
        selected_as=groups.selected_as,
        control_of=list(groups.control),
        control=list(groups.control.values()),
    )


@form(router, "settings/groups", on="settings")
def save_groups(visit: Visit, model: str, entries: Entries) -> Reply:
    engine = visit.engine
    offered, before = _checks(engine, read_version(engine, model)), read_fairness(engine, model)
    checks = [offered[one_of(n, offered, "the model's columns")] for n in entries.all("check")]
    used = {name for check in checks for name in check}
    options = before.options_for(used) if before else {}  # bands have no field
    if entries.all("control_of"):
        controls = entries.paired("control_of", "control")
        options["control"] = {name: group for name, group in controls if name in used}
    if entries.all("decision") and checks:
        column, selected_as = entries.get("decision"), entries.get("selected_as")
        if selected_as and not column:
            raise UsageError("A favourable value needs the column of what was really decided.")
        options["decision"] = {column: selected_as} if selected_as else column
    saved = visit.do(
        "set_fairness",
        model=model,
        attributes=[],
        intersections=checks,  # a check has one column or more
        favourable=entries.get("favourable"),
        **options,
    )
    return Reply([notice_of(saved)])


def _checks(engine: Engine, version: Version) -> dict[str, list[str]]:
    """The checks to offer: those set, then each column of training and of the latest run."""
    groups = read_fairness(engine, version.model)
    columns = list(engine.columns(version.row_table(engine, "reference")))
    if latest := latest_run_id(engine, version.model):
        for run in read_run_rows(engine, run_id=latest):
            columns += takewhile(lambda name: name != "prediction", run.columns)
    scores = version.external_score.columns if version.external_score else ()
    unwanted = {version.target.column.name, *version.keys, *version.id_columns, *scores}
    in_use = groups.attributes if groups else []  # each needs a field for its control group
    singles = [[name] for name in [*columns, *in_use] if name in in_use or name not in unwanted]
    return {check_name(check): check for check in [*(groups.checks if groups else ()), *singles]}


@form(router, "settings/suggest", on="settings")
def suggest(visit: Visit, model: str, entries: Entries) -> Reply:
    version = shown_version(visit.engine, model)["version"]
    found = visit.do("suggest_columns", model=model, version=version)
    text = "The suggestions are under Assistant, below. Nothing was enabled."
    return Reply([notice_of(found, text if found.suggestions else None)])


@form(router, "settings/proxies", on="settings")
def measure_proxies(visit: Visit, model: str, entries: Entries) -> Reply:
    found = visit.do(
        "proxies",
        model=model,
        attribute=entries.require("attribute"),
        version=shown_version(visit.engine, model)["version"],
        **rows_named(visit.engine, entries.get("rows")),
    )
    text = (
        f"Measured each feature's tie to '{found.attribute}' in {found.measured_on}: see Proxies,"
        " below."
    )
    return Reply([notice_of(found, text)], entries=entries)
