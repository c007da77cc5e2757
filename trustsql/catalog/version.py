"""A version of a model: its description, its baseline, and its predictor if it has one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.results import Row

Task = Literal["binary", "multiclass", "regression"]
RowTable = Literal["holdout", "reference", "fitted"]


class DamagedVersionError(TrustError):
    """What is stored of a version is not what was saved."""

    code = "damaged"


@dataclass(frozen=True)
class Target:
    """The column that a model predicts. For a classifier, its categories are in label order."""

    column: Feature
    sql_type: str
    positive: int | None = None
    has_probabilities: bool = True  # if not, a predictor gives 1 for its answer and 0 elsewhere
    is_ranking: bool = False  # the score orders the rows, as credit points do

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
        if self.is_ranking:  # it has decisions only while it has a threshold
            return "gini"
        return "f1_macro" if self.labels else "rmse"

    @property
    def has_scores(self) -> bool:
        """Whether a classifier gives more than a label, so that its rows can be ranked."""
        return bool(self.labels) and (self.has_probabilities or self.is_ranking)

    @property
    def takes_threshold(self) -> bool:
        return self.task == "binary" and self.has_scores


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
    codes: dict[str, Row] = field(default_factory=dict)  # by feature: code, sentence, missing
    background: int | None = None  # by its number


@dataclass(frozen=True)
class DefaultEffects:
    """How a predictor's effects are computed, by default. Format 1 had these values."""

    method: str = "typical"
    shap_definition: str | None = "interventional"  # None where SHAP is known to be sampled
    background_rows: int = 100  # the most in each of its backgrounds


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A version's ONNX graph, and how it was found to match the original model."""

    graph_hash: str
    read_graph: Callable[[], bytes]
    parity_error: float
    path: str  # the kernels that run it, or "general" for onnxruntime
    path_reason: str | None  # why no kernel can
    check: Check
    effects: DefaultEffects = field(default_factory=DefaultEffects)


@dataclass(frozen=True)
class ExternalScore:
    """The columns that hold a score which is made elsewhere: one, or one for each label."""

    columns: tuple[str, ...]
    lower_is_positive: bool = False


@dataclass(frozen=True)
class Baseline:
    """How a version did on its holdout."""

    row_count: int
    value: float | None  # of the primary metric
    output: Feature  # the distribution of its scores, which output drift compares with


@dataclass(frozen=True, kw_only=True)
class Version:
    """A model's description, with its baseline and either a predictor or an external score."""

    model: str
    version: int = 0  # given when it is saved
    version_id: int = 0
    algorithm: str
    target: Target
    features: tuple[Feature, ...]
    weight: str | None = None  # the column of each row's weight
    threshold: float | None = None
    calibration: str | None = None
    source: str
    source_fingerprint: Row  # tells whether the source has changed since
    keys: list[str]
    id_columns: list[str]  # left out of the features because they look like ids
    time_column: str | None
    reference_rows: int
    recipe: dict[str, Any]
    baseline: Baseline | None = None
    predictor: Predictor | None = None
    external_score: ExternalScore | None = None
    reasons: ReasonDefaults = field(default_factory=ReasonDefaults)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"'{self.model}' version {self.version}"

    @property
    def typical(self) -> list[float]:
        return [self.reasons.typical.get(each.name, each.typical) for each in self.features]

    @property
    def default_method(self) -> str:
        return self.require_predictor().effects.method

    @property
    def holdout_rows(self) -> int:
        return self.baseline.row_count if self.baseline else 0

    @property
    def model_hash(self) -> str | None:
        return self.predictor.graph_hash if self.predictor else None

    def require_predictor(self) -> Predictor:
        if self.predictor is None:
            raise TrustError(
                f"This needs a predictor, and {self} has none: its scores are made elsewhere."
                " Record them with `monitor`, or `register` the model itself as a new version.",
                code="needs_predictor",
            )
        return self.predictor

    def row_table(self, engine: Engine, part: RowTable) -> TableName:
        return engine.table(f"_{part}_{self.version_id}")


def hash_of(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()
