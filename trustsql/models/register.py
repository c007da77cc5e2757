"""The `register` operation."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trustsql.errors import UsageError, counted, listed
from trustsql.models.comparison import read_promotion_metric
from trustsql.models.creation import VersionResult, measured, require_model_name, store
from trustsql.models.registration.external import ExternalRequest, measure_external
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
    artifact: Any = None,
    source: Source | None = None,
    target: str | None = None,
    *,
    score: Mapping[Any, str] | str | None = None,
    threshold: float | None = None,
    lower_is_positive: bool = False,
    weight: str | None = None,
    holdout: Source | None = None,
    keys: Sequence[str] = (),
    features: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    labels: Sequence[Label] | None = None,
    positive: Label | None = None,
    promote: bool | str | None = None,
    metric: str | None = None,
    allow_threshold_drop: bool = False,
    allow_pickle: bool = False,
    categories: Mapping[str, Any] | None = None,
    missing: float | None = None,
    sparse: bool = False,
    offset: str | None = None,
    exposure: str | None = None,
    iterations: int | None = None,
    check_fit: bool = True,
) -> VersionResult:
    """Store a model that was fitted elsewhere, or a score that is made elsewhere, as a new version.

    Args:
        artifact: An ONNX, skops, LightGBM, XGBoost or CatBoost file. From Python, also a fitted
            model. It is stored only if it gives the same answers here. Without it, pass `score`.
            A .trust file from `export` is a whole version, and needs no other argument.
        source: The rows that it was fitted on, with the target. For a score, any reference rows.
        score: The column that holds a score made elsewhere, or a column for each label.
        threshold: The score from which a row is given the positive class.
        lower_is_positive: A lower score points to the positive class, as with credit points.
        holdout: A source of labelled rows that it was not fitted on, for the baseline. A score's
            baseline is by default its `source`.
        features: The source's column for each of the model's, in order, if it does not name them.
            For a score, the columns whose drift to measure; by default, those `train` would use.
        derived: New features, each with its SQL expression of one row: {"ltv": "loan / value"}.
            They stand in for any Python of your own at the start of a pipeline.
        labels: The target's label for each of the model's classes, in order, if they differ.
        allow_pickle: Load a pickle, which runs whatever code it holds.
        categories: Each column that a booster got as a pandas category, with its values in order.
        missing: The value that XGBoost was told is missing, such as -999.
        sparse: XGBoost was fitted on a sparse matrix, so it takes zeros as missing.
        offset: The column that was the model's `offset`, `base_margin`, `init_score` or `baseline`.
        exposure: The column whose logarithm was that offset.
        iterations: Use only this many of a booster's rounds.
        check_fit: Refuse a model that fits the target better when it is read in another way.
    """
    require_model_name(model)
    metric = read_promotion_metric(metric, promote)
    for_artifact = {
        "allow_pickle": allow_pickle,
        "categories": categories,
        "missing": missing,
        "sparse": sparse,
        "offset": offset,
        "exposure": exposure,
        "iterations": iterations,
        "check_fit": not check_fit,
    }
    if isinstance(artifact, str | os.PathLike) and Path(artifact).suffix.lower() == ".trust":
        _refuse_for_whole_version(
            source=source,
            target=target,
            score=score,
            threshold=threshold,
            lower_is_positive=lower_is_positive,
            weight=weight,
            holdout=holdout,
            keys=keys or None,
            features=features,
            derived=derived,
            labels=labels,
            positive=None if positive is None else str(positive),
            **for_artifact,
        )
        from trustsql.models.registration.whole_version import register_whole_version

        file = Path(artifact).expanduser()
        return register_whole_version(
            session, model, file, promote, metric, allow_threshold_drop=allow_threshold_drop
        )
    if source is None or target is None:
        absent = [name for name, value in [("source", source), ("target", target)] if value is None]
        raise UsageError(f"`register` needs {listed(absent)}.")
    if isinstance(holdout, str) and re.fullmatch(r"[\d.]+", holdout):
        raise UsageError(
            "`holdout` must be a source of other rows, not a share of `source`: a baseline is never"
            " taken from the rows that a model was fitted on."
        )
    if (artifact is None) == (score is None):
        raise UsageError(
            "`register` needs either `artifact`, the model itself, or `score`, the column that"
            " holds a score which is made elsewhere."
        )
    if score is not None:
        _refuse_options("an `artifact`", labels=labels, **for_artifact)
        external = ExternalRequest(
            model=model,
            source=source,
            target=target,
            score=score,
            lower_is_positive=lower_is_positive,
            threshold=threshold,
            holdout=holdout,
            keys=keys,
            features=features,
            positive=positive,
            weight=weight,
            derived=derived,
        )
        with ExitStack() as stack:
            found = measure_external(session, stack, external)
            return store(
                session,
                found,
                "ml.register",
                promote,
                metric=metric,
                allow_threshold_drop=allow_threshold_drop,
            )
    _refuse_options("a `score`", threshold=threshold, lower_is_positive=lower_is_positive)

    from trustsql.models.registration import drafting  # scikit-learn and onnx are slow to import
    from trustsql.models.registration.boosters import BoosterOptions
    from trustsql.models.registration.derived_features import make_derived_draft

    lists = {
        str(name): values.tolist() if hasattr(values, "tolist") else values
        for name, values in (categories or {}).items()
    }
    options = BoosterOptions(lists, missing, sparse, offset, exposure, iterations)
    request = drafting.Request(
        model, source, target, holdout, keys, features, labels, positive, weight, options, check_fit
    )
    with ExitStack() as stack:
        draft = make_derived_draft(
            session, stack, request, artifact, derived, allow_pickle=allow_pickle
        )
        found = stack.enter_context(
            measured(session, draft.version, draft.reference, draft.holdout)
        )
        result = store(
            session,
            found,
            "ml.register",
            promote,
            metric=metric,
            allow_threshold_drop=allow_threshold_drop,
        )
    return RegisterResult(
        **vars(result), path_reason=draft.version.require_predictor().path_reason, **draft.counts
    )


def _given(options: Mapping[str, object]) -> list[str]:
    return [name for name, value in options.items() if value is not None and value is not False]


def _refuse_for_whole_version(**options: object) -> None:
    if given := _given(options):
        raise UsageError(f"A .trust file is a whole version, so leave out {listed(given)}.")


def _refuse_options(meant_for: str, **options: object) -> None:
    if given := _given(options):
        way_out = " After `register`, use `set_threshold`." if "threshold" in given else ""
        raise UsageError(f"Only {meant_for} takes {listed(given)}.{way_out}")
