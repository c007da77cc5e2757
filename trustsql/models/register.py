"""The `register` operation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from trustsql.errors import UsageError, counted
from trustsql.models.comparison import read_promote
from trustsql.models.creation import VersionResult, measured, require_model_name, store
from trustsql.results import Table
from trustsql.session import Session
from trustsql.sources.features.binding import Label
from trustsql.sources.opening import Source


@dataclass(kw_only=True)
class RegisterResult(VersionResult):
    path_reason: str | None
    parity_rows: int
    tied_rows: int  # k-NN rows that got another answer through a tie in distance
    other_decisions: int  # reference rows where `predict` is not the most probable class

    def summary(self) -> Iterator[str | Table]:
        first, *rest = super().summary()
        yield first
        why = f", because {self.path_reason}" if self.path_reason else ""
        yield (
            f"It matches the original on {counted(self.parity_rows, 'row')}, with a parity error"
            f" of {self.parity_error:.2g}. Path: {self.path}{why}."
        )
        yield from rest


def register(
    session: Session,
    model: str,
    artifact: Any,
    source: Source,
    target: str,
    *,
    holdout: Source | None = None,
    keys: Sequence[str] = (),
    features: Sequence[str] | None = None,
    labels: Sequence[Label] | None = None,
    positive: Label | None = None,
    promote: bool | str | None = None,
    allow_threshold_drop: bool = False,
    allow_pickle: bool = False,
    categories: Mapping[str, Any] | None = None,
    missing: float | None = None,
    sparse: bool = False,
    offset: str | None = None,
    exposure: str | None = None,
    iterations: int | None = None,
    check_fit: bool = True,
) -> RegisterResult:
    """Store a model that was fitted elsewhere as a new version, if it gives the same answers here.

    Args:
        artifact: An ONNX, skops, LightGBM or XGBoost file. From Python, also a fitted model.
        source: The rows that it was fitted on, with the target.
        holdout: A source of labelled rows that it was not fitted on, for the baseline.
        features: The source's column for each of the model's, in order, if it does not name them.
        labels: The target's label for each of the model's classes, in order, if they differ.
        allow_pickle: Load a pickle, which runs whatever code it holds.
        categories: Each column that a booster got as a pandas category, with its values in order.
        missing: The value that XGBoost was told is missing, such as -999.
        sparse: XGBoost was fitted on a sparse matrix, so it takes zeros as missing.
        offset: The column that a booster got as its `base_margin` or `init_score`.
        exposure: The column whose logarithm a booster got as its `base_margin` or `init_score`.
        iterations: Use only this many of a booster's rounds.
        check_fit: Refuse a booster that fits the target better with `missing` or an offset.
    """
    from trustsql.models.registration import drafting  # scikit-learn and onnx are slow to import
    from trustsql.models.registration.boosters import BoosterOptions

    require_model_name(model)
    read_promote(promote)
    if isinstance(holdout, str) and re.fullmatch(r"[\d.]+", holdout):
        raise UsageError(
            "`holdout` must be a source of other rows, not a share: the model was fitted on all of"
            " `source`, and a baseline is never taken from training rows."
        )
    lists = {
        str(name): values.tolist() if hasattr(values, "tolist") else values
        for name, values in (categories or {}).items()
    }
    options = BoosterOptions(lists, missing, sparse, offset, exposure, iterations)
    request = drafting.Request(
        model, source, target, holdout, keys, features, labels, positive, options, check_fit
    )
    with ExitStack() as stack:
        draft = drafting.make_draft(session, stack, request, artifact, allow_pickle=allow_pickle)
        found = stack.enter_context(
            measured(session, draft.version, draft.reference, draft.holdout)
        )
        result = store(
            session, found, "ml.register", promote, allow_threshold_drop=allow_threshold_drop
        )
    return RegisterResult(
        **vars(result), path_reason=draft.version.require_predictor().path_reason, **draft.counts
    )
