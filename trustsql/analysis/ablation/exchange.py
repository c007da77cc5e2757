"""Writes a plan's versions for training elsewhere, and reads the metrics back."""

import csv
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from trustsql.analysis.ablation.evaluators import finite
from trustsql.analysis.ablation.plan import Plan
from trustsql.catalog.ablations import Measurement
from trustsql.column_names import name_key
from trustsql.errors import TrustError, counted, listed
from trustsql.results import Row
from trustsql.sources.opening import Source, open_source

MANIFEST, RESULTS = "manifest.json", "results.csv"
_ID = "evaluation_id"
_DESCRIBING = (_ID, "variant", "seed", "file", "row_count")


def export(plan: Plan, folder: Path, about: Row, metric: str) -> int:
    """Write the whole folder or nothing, and return the number of versions in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TrustError(
            f"'{folder}' exists and is not an empty folder. Name a new one.", code="already_exists"
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            versions = _write(plan, draft, about, metric)
            draft.replace(folder)
    except OSError as error:
        raise TrustError(
            f"Cannot write '{folder}': {error.strerror}.", code="file_error"
        ) from error
    return versions


def _write(plan: Plan, folder: Path, about: Row, metric: str) -> int:
    space, holdout = plan.space, plan.dataset.holdout
    files: dict[str, str] = {}
    evaluations: list[Row] = []
    for each in plan.evaluations.values():
        if each.table.key not in files:
            files[each.table.key] = file = f"version_{len(files):04}.parquet"
            query = plan.query(each.table)
            space.engine.run(
                "analysis/ablation/versions.to_parquet", query=query, path=str(folder / file)
            )
        values = (each.key, each.variant, each.seed, files[each.table.key], each.table.row_count)
        evaluations.append(dict(zip(_DESCRIBING, values, strict=True)))
    if holdout:
        query = space.sql("versions.columns_of", rows=holdout.table, columns=holdout.columns)
        path = str(folder / "holdout.parquet")
        space.engine.run("analysis/ablation/versions.to_parquet", query=query, path=path)
    manifest = about | {
        "plan_id": plan.plan_id,
        "holdout": "holdout.parquet" if holdout else None,
        "metric": metric,
        "evaluations": evaluations,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    with (folder / RESULTS).open("w", newline="", encoding="utf-8") as results:
        writer = csv.DictWriter(results, [*_DESCRIBING, metric])
        writer.writeheader()
        # It is filled in by hand, and a spreadsheet would run a name that starts like a formula.
        writer.writerows(
            row | {"variant": re.sub(r"^(?=[=+\-@\t\r])", "'", row["variant"])}
            for row in evaluations
        )
    return len(files)


def load_results(plan: Plan, source: Source) -> dict[str, Measurement]:
    """Read a row per evaluation and a column per metric. For a folder, read its results.csv."""
    engine = plan.space.engine
    if isinstance(source, str | os.PathLike) and (Path(source).expanduser() / MANIFEST).is_file():
        source = Path(source) / RESULTS
    with open_source(engine, source, [_ID]) as found:
        identifier = found.column(_ID)
        metrics = [name for name in found.columns if name_key(name) not in _DESCRIBING]
        rows = engine.rows("engines/tables.select", table=found.table)
    if not metrics:
        raise TrustError(
            f"The results have no metric. Add a column of scores beside '{_ID}'.",
            code="missing_column",
        )
    results: dict[str, Measurement] = {}
    foreign = []
    for row in rows:
        if (key := str(row[identifier]).strip()) not in plan.evaluations:
            foreign.append(key)
        elif any(row[metric] is not None for metric in metrics):
            try:
                scores = {metric: finite(metric, _number(row[metric])) for metric in metrics}
            except TrustError as error:
                raise TrustError(
                    f"The result of '{key}' cannot be used. {error}", code=error.code
                ) from error
            if results.setdefault(key, Measurement(scores)).scores != scores:
                raise TrustError(
                    f"The results give '{key}' twice, with different scores.", code="ambiguous"
                )
    _require_complete(plan, results, foreign)
    return results


def _number(value: object) -> object:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _require_complete(plan: Plan, results: dict[str, Measurement], foreign: list[str]) -> None:
    missing = [
        f"{key} ({each.variant}, seed {each.seed})"
        for key, each in plan.evaluations.items()
        if key not in results
    ]
    problems = []
    if foreign:
        problems.append(
            f"The results have {counted(len(foreign), 'row')} of another plan: {listed(foreign)}."
            " Load them with the data and the options that they were exported with."
        )
    if missing:
        problems.append(
            f"Scores are missing for {counted(len(missing), 'evaluation')}: {listed(missing)}."
        )
    if problems:
        raise TrustError(" ".join(problems), code="invalid_value")
