"""The JSON API. It writes nothing."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import pyarrow as pa
from fastapi import APIRouter, Depends, HTTPException, Path
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from trustsql.catalog.evidence import accuracy_statuses
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.interfaces.web.database import NotFoundError, TheDatabase
from trustsql.models.effect_basis import basis_of
from trustsql.models.questions import ask
from trustsql.monitoring.disclosure import Disclosure
from trustsql.results import Row
from trustsql.sources.features.binding import bind, column_names, require_numbers
from trustsql.sources.opening import open_source
from trustsql.sources.relation import Relation

MOST_ROWS = 1_000
Value = bool | int | float | str | None


class Problem(BaseModel):
    detail: str


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, Any]] = Field(
        min_length=1,
        max_length=MOST_ROWS,
        description="Each has every feature; null is missing. Other fields are ignored.",
    )
    reasons: int = Field(3, ge=0, le=100)
    toward: Value = Field(None, description="Give only the reasons that push toward this label.")
    method: Literal["shap", "average", "typical"] | None = None
    version: int | None = Field(None, ge=1, le=10**9, description="By default, production's.")


class Reason(BaseModel):
    feature: str
    effect: float


class ReasonCode(BaseModel):
    code: str
    sentence: str


class Prediction(BaseModel):
    prediction: Any
    probability: float | None = None
    positive_probability: float | None = None
    threshold_applied: float | None = None
    reasons: list[Reason]
    reason_codes: list[ReasonCode] = Field(description="In order, if `set_reasons` gave codes.")


class FeatureDrift(BaseModel):
    feature: str
    psi: float | None
    status: str = Field(description="Under 10 rows: not measured.")
    row_count: int


class Predictions(BaseModel):
    model: str
    version: int
    positive: str | None
    method: str | None = Field(description="How the effects were computed, if there are any.")
    units: str | None = Field(description="What the effects are measured in.")
    toward: str | None = Field(description="The label that they explain; null: each row's answer.")
    predictions: list[Prediction] = Field(description="In the order of the rows.")
    drift: list[FeatureDrift]


class Metric(BaseModel):
    metric: str
    value: float | None
    baseline: float | None
    decay: float | None
    matched_rows: int
    scored_rows: int


class RunStatus(BaseModel):
    run_id: int
    model: str
    version: int
    kind: str
    status: str
    row_count: int
    started_at: datetime = Field(description="In UTC.")
    finished_at: datetime
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    accuracy_status: str
    drift: list[FeatureDrift]
    metrics: list[Metric]


router = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the schema; the guard checks it
    responses={status: {"model": Problem} for status in (400, 401, 403, 404, 413, 422, 503)},
)


@router.post("/models/{model:path}/predictions", operation_id="predict")
def predict(database: TheDatabase, model: str, batch: Batch) -> Predictions:
    """Each row's answer and reasons and, from 10 rows up, the batch's drift."""
    with database.visit(model) as visit:
        engine = visit.engine
        stored = read_version(engine, model, batch.version)
        stored.require_predictor()
        with open_source(engine, _table(stored, batch.rows)) as rows:
            _require_scorable(engine, stored, rows, len(batch.rows))
            asked: Row = {"model": model, "source": str(rows.table.sql), "version": stored.version}
            scored = engine.rows(
                "reporting/predictions.predict",
                **asked,
                **batch.model_dump(include={"reasons", "toward", "method"}),
                inputs=column_names(stored.features),
            )
            drift = engine.rows("reporting/predictions.psi", **asked)
        basis = basis_of(
            engine, stored, ask(engine, stored, batch.reasons, batch.toward, batch.method)
        )
    return Predictions(
        method=basis.scale.method if basis else None,
        units=basis.scale.units if basis else None,
        toward=basis.scale.toward if basis else None,
        model=model,
        version=stored.version,
        positive=stored.target.positive_label,
        predictions=[_prediction(row, batch.reasons) for row in scored],
        drift=[FeatureDrift(**row) for row in drift],
    )


def _table(version: Version, rows: Sequence[Row]) -> pa.Table:
    """The rows as a table of text, so that values are read by the same rules as any source's."""
    columns: dict[str, list[str | None]] = {name: [] for name in column_names(version.features)}
    for number, row in enumerate(rows, 1):
        spellings: dict[str, list[str]] = {}
        for name in row:
            spellings.setdefault(name_key(name), []).append(name)
        if absent := [name for name in columns if name_key(name) not in spellings]:
            raise TrustError(
                f"Row {number} lacks {listed(absent)}, which {version} needs. Give null for a"
                " missing value.",
                code="missing_column",
            )
        for name, values in columns.items():
            values.append(_text(row, [name] if name in row else spellings[name_key(name)], number))
    texts = {name: pa.array(values, pa.string()) for name, values in columns.items()}
    return pa.table(texts | {"_trust_position": list(range(len(rows)))})


def _text(row: Row, names: Sequence[str], number: int) -> str | None:
    """A feature's value, from the fields that could be it."""
    if len(names) > 1:
        raise TrustError(f"Row {number} has {listed(names)}. Give only one.", code="ambiguous")
    value = row[names[0]]
    if isinstance(value, list | dict):
        raise HTTPException(
            422, f"Row {number}: '{names[0]}' must be a number, text, true, false or null"
        )
    return None if value is None else str(value).encode(errors="replace").decode()


def _require_scorable(engine: Engine, version: Version, rows: Relation, count: int) -> None:
    """Refuse a batch that has a value that cannot be scored, and name its first such row."""
    bounds = bind(version.features, rows, version)

    def fault_within(first_rows: int) -> TrustError | None:
        some = engine.render("reporting/predictions.first", source=rows.table, count=first_rows)
        try:
            require_numbers(engine, some, bounds)
        except TrustError as error:
            return error
        return None

    if whole := fault_within(count):
        number = bisect_left(range(count), True, 1, key=lambda n: fault_within(n) is not None)
        fault = fault_within(number) or whole
        raise TrustError(f"Row {number}: {fault}", code=fault.code)


def _prediction(row: Row, count: int) -> Prediction:
    ranks = range(1, count + 1)
    return Prediction(
        **row,
        reasons=[
            Reason(feature=row[f"reason_{rank}"], effect=row[f"reason_{rank}_effect"])
            for rank in ranks
            if row.get(f"reason_{rank}") is not None
        ],
        reason_codes=[
            ReasonCode(code=row[f"reason_code_{rank}"], sentence=row[f"reason_sentence_{rank}"])
            for rank in ranks
            if row.get(f"reason_code_{rank}") is not None
        ],
    )


@router.get("/runs/{run_id}", operation_id="run_status")
def run_status(database: TheDatabase, run_id: Annotated[int, Path(ge=1, lt=2**63)]) -> RunStatus:
    """A run, with its drift and its latest evaluation."""
    with database.visit() as visit:
        engine = visit.engine
        found = read_view(engine, "runs", run_id=run_id)
        if not found:
            raise NotFoundError(f"There is no run {run_id}.")
        model = found[0]["model"]
        shown = Disclosure(engine, model)
        return RunStatus(
            **shown.rows("runs", run_id=run_id)[0],
            accuracy_status=accuracy_statuses(engine, model).get(run_id, "not measured"),
            drift=[FeatureDrift(**row) for row in shown.rows("drift", run_id=run_id)],
            metrics=[Metric(**row) for row in shown.rows("evaluations", run_id=run_id)],
        )
