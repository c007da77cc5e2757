"""A stored version of a model."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from trustsql.catalog.audit import now
from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, listed, suggestion
from trustsql.results import Row
from trustsql.session import Session
from trustsql.udfs.loading import StoredModel

Task = Literal["binary", "multiclass", "regression"]


class DamagedVersionError(TrustError):
    """What is stored of a version is not what was saved."""


@dataclass(frozen=True)
class Target:
    """The column that a model predicts. For a classifier, its categories are in label order."""

    column: Feature
    sql_type: str
    positive: int | None = None
    has_probabilities: bool = (
        True  # if not, the model's outputs are 1 for its answer and 0 elsewhere
    )

    @property
    def labels(self) -> tuple[str, ...]:
        return self.column.categories

    @property
    def task(self) -> Task:
        if not self.labels:
            return "regression"
        return "binary" if len(self.labels) == 2 else "multiclass"

    @property
    def positive_label(self) -> str | None:
        return None if self.positive is None else self.labels[self.positive]

    @property
    def primary_metric(self) -> str:
        return "f1_macro" if self.labels else "rmse"


@dataclass(frozen=True)
class Check:
    """Synthetic coded rows with the model's answers, replayed whenever it is loaded."""

    rows: list[list[float | None]]
    outputs: list[list[float]]
    tolerance: float


@dataclass(frozen=True)
class ReasonDefaults:
    """What `set_reasons` stores. `typical` holds coded values that replace the reference's."""

    toward: int | None = None
    method: str | None = None
    typical: dict[str, float] = field(default_factory=dict)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # by feature: code, sentence
    background: int | None = None  # SHAP's, by its number


@dataclass(frozen=True, kw_only=True)
class Version:
    model: str
    version: int = 0  # given when it is saved
    version_id: int = 0
    algorithm: str
    target: Target
    features: tuple[Feature, ...]
    output: Feature | None = None  # the spread of the answers on the holdout
    threshold: float | None = None
    baseline: float | None = None
    calibration: str | None = None
    parity_error: float
    path: str
    path_reason: str | None = None  # why there is no tuned path
    source: str
    source_fingerprint: Row  # tells whether the source has changed since
    keys: list[str]
    id_columns: list[str]  # left out of the features because they look like ids
    time_column: str | None
    reference_rows: int
    holdout_rows: int = 0
    model_hash: str
    read_graph: Callable[[], bytes]
    check: Check
    recipe: dict[str, Any]
    reasons: ReasonDefaults = field(default_factory=ReasonDefaults)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"'{self.model}' version {self.version}"

    @property
    def typical(self) -> list[float]:
        return [self.reasons.typical.get(each.name, each.typical) for each in self.features]

    @property
    def stored_model(self) -> StoredModel:
        return StoredModel(
            graph_hash=self.model_hash,
            read_graph=self.read_graph,
            inputs=tuple(feature.input for feature in self.features),
            typical=np.array(self.typical, np.float64),
            check_rows=np.array(self.check.rows, np.float64),
            check_outputs=np.array(self.check.outputs),
            tolerance=self.check.tolerance,
        )

    def row_table(
        self, engine: Engine, part: Literal["holdout", "reference", "fitted"]
    ) -> TableName:
        return engine.table(f"_{part}_{self.version_id}")


# The fields that are stored as they are, each in a column of its own.
_PLAIN_COLUMNS = (
    *("version_id", "model", "version", "algorithm", "threshold", "baseline", "calibration"),
    *("parity_error", "path", "path_reason", "source", "keys", "time_column", "reference_rows"),
    *("holdout_rows", "model_hash", "notes", "warnings"),
)


def hash_of(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()


def find_model(engine: Engine, model: str) -> Row:
    models = {row["model"]: row for row in engine.select("_models", order_by=["model"])}
    if model not in models:
        way_out = suggestion(model, models) if models else "There are none yet: `train` makes one."
        raise TrustError(f"There is no model named '{model}'. {way_out}")
    return models[model]


def read_version(engine: Engine, model: str, number: int | None = None) -> Version:
    """A version of a model: by default, the one in production."""
    production = find_model(engine, model)["production_version"]
    if number is None and production is None:
        raise TrustError(f"'{model}' has no version in production. Promote one, or pass `version`.")
    found = engine.select(
        "_versions", model=model, version=production if number is None else number
    )
    if not found:
        numbers = [row["version"] for row in engine.select("versions", ["version"], model=model)]
        raise TrustError(f"'{model}' has no version {number}. It has {listed(numbers[::-1])}.")
    row = found[0]
    features = engine.select("_features", ["position"], version_id=row["version_id"])
    if _details_hash([row, *features]) != row["details_hash"]:
        raise _damaged(row, "description")
    details = json.loads(row["details"])
    return Version(
        **{name: row[name] for name in _PLAIN_COLUMNS},
        target=Target(**details["target"] | {"column": _feature(details["target"]["column"])}),
        features=tuple(_feature(json.loads(each["details"])) for each in features),
        output=details["output"] and _feature(details["output"]),
        id_columns=details["id_columns"],
        source_fingerprint=details["source_fingerprint"],
        check=Check(**details["check"]),
        recipe=json.loads(row["recipe"]),
        reasons=ReasonDefaults(**json.loads(row["reasons"])),
        read_graph=lambda: _read_graph(engine, row),
    )


def _feature(stored: dict[str, Any]) -> Feature:
    sequences = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    values: dict[str, Any] = stored | sequences | {"edges": tuple(map(tuple, stored["edges"]))}
    return Feature(**values)


def _read_graph(engine: Engine, row: Row) -> bytes:
    found = engine.select("_graphs", version_id=row["version_id"])
    graph: bytes = found[0]["graph"] if found else b""
    if hash_of(graph) != row["model_hash"]:
        raise _damaged(row, "graph")
    return graph


def _details_hash(rows: list[Row]) -> str:
    """The graph means nothing without these: they say how values and labels are coded."""
    return hash_of("".join(row["details"] for row in rows).encode())


def _damaged(row: Row, part: str) -> TrustError:
    return DamagedVersionError(
        f"The stored {part} of '{row['model']}' version {row['version']} is damaged: it does not"
        " match its hash. Restore the database from a backup, or make and promote a new version."
    )


def save_version(session: Session, draft: Version) -> Version:
    """Store a draft as the model's next version. Call it within a transaction."""
    engine = session.engine
    if not engine.select("_models", model=draft.model):
        owned = {"model": draft.model, "owner": session.actor, "earlier_versions": []}
        engine.insert("_models", [owned | {"created_at": now()}])
    version = replace(draft, **engine.row("catalog/numbers.next_version", model=draft.model))
    identity, target = {"version_id": version.version_id}, version.target
    details = {
        "target": asdict(target),
        "output": version.output and asdict(version.output),
        "id_columns": version.id_columns,
        "source_fingerprint": version.source_fingerprint,
        "check": vars(version.check),
    }
    row = {name: getattr(version, name) for name in _PLAIN_COLUMNS} | {
        "task": target.task,
        "target": target.column.name,
        "positive": target.positive_label,
        "primary_metric": target.primary_metric,
        "recipe": version.recipe,
        "reasons": asdict(version.reasons),
        "details": json.dumps(details),
        "created_by": session.actor,
        "created_at": now(),
    }
    features = [
        identity
        | {"position": position, "feature": each.name, "kind": each.kind}
        | {"typical": each.text_of(each.typical), "sensitivity": each.sensitivity}
        | {"details": json.dumps(vars(each), ensure_ascii=False)}
        for position, each in enumerate(version.features, 1)
    ]
    engine.insert("_versions", [row | {"details_hash": _details_hash([row, *features])}])
    engine.insert("_graphs", [identity | {"graph": version.read_graph()}])
    engine.insert("_features", features)
    return version
