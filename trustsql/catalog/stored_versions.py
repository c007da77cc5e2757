"""Reads and writes models and their versions."""

import json
from dataclasses import replace

from trustsql.catalog.audit import now
from trustsql.catalog.feature import Derivation, Feature, InputColumn
from trustsql.catalog.version import (
    Baseline,
    Check,
    DamagedVersionError,
    DefaultEffects,
    ExternalScore,
    Predictor,
    ReasonDefaults,
    Target,
    Version,
    hash_of,
)
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed, suggestion
from trustsql.results import Row
from trustsql.session import Session


def find_model(engine: Engine, model: str) -> Row:
    models = {row["model"]: row for row in engine.select("_models", order_by=["model"])}
    if model not in models:
        way_out = suggestion(model, models) if models else "There are none yet: `train` makes one."
        raise TrustError(f"There is no model named '{model}'. {way_out}", code="not_found")
    return models[model]


def read_version(engine: Engine, model: str, number: int | None = None) -> Version:
    """A version of a model: by default, the one in production."""
    production = find_model(engine, model)["production_version"]
    if number is None and production is None:
        raise TrustError(
            f"'{model}' has no version in production. Promote one, or pass `version`.",
            code="not_found",
        )
    found = engine.select(
        "_versions", model=model, version=production if number is None else number
    )
    if not found:
        numbers = [row["version"] for row in engine.select("versions", ["version"], model=model)]
        raise TrustError(
            f"'{model}' has no version {number}. It has {listed(numbers[::-1])}.", code="not_found"
        )
    row = found[0]
    features = engine.select("_features", ["position"], version_id=row["version_id"])
    if _details_hash([row, *features]) != row["details_hash"]:
        raise _damaged(row, "description")
    details = json.loads(row["details"])
    target, external = details["target"], details.get("external_score")
    return Version(
        model=row["model"],
        version=row["version"],
        version_id=row["version_id"],
        algorithm=row["algorithm"],
        target=Target(
            column=_read_feature(target["column"]),
            sql_type=target["sql_type"],
            positive=target["positive"],
            has_probabilities=target["has_probabilities"],
            is_ranking=target.get("is_ranking", False),
        ),
        features=tuple(map(_read_input, features)),
        weight=row["weight"],
        threshold=row["threshold"],
        calibration=row["calibration"],
        source=row["source"],
        source_fingerprint=details["source_fingerprint"],
        keys=row["keys"],
        id_columns=details["id_columns"],
        time_column=row["time_column"],
        reference_rows=row["reference_rows"],
        recipe=json.loads(row["recipe"]),
        baseline=details["output"]
        and Baseline(row["holdout_rows"], row["baseline"], _read_feature(details["output"])),
        predictor=_read_predictor(engine, row, details) if details["check"] else None,
        external_score=external
        and ExternalScore(tuple(external["columns"]), external["lower_is_positive"]),
        reasons=read_reason_defaults(json.loads(row["reasons"])),
        notes=row["notes"],
        warnings=row["warnings"],
    )


def _read_predictor(engine: Engine, row: Row, details: Row) -> Predictor:
    check, effects = details["check"], details.get("effects")
    return Predictor(
        graph_hash=row["model_hash"],
        read_graph=lambda: _read_graph(engine, row),
        parity_error=row["parity_error"],
        path=row["path"],
        path_reason=row["path_reason"],
        check=Check(check["rows"], check["outputs"], check["tolerance"]),
        effects=DefaultEffects(
            effects["method"], effects["shap_definition"], effects["background_rows"]
        )
        if effects
        else DefaultEffects(),
    )


def _read_input(row: Row) -> Feature:
    value_range = None if row["minimum"] is None else (row["minimum"], row["maximum"])
    return replace(_read_feature(json.loads(row["details"])), value_range=value_range)


def _stored_range(feature: Feature) -> Row:
    minimum, maximum = feature.value_range or (None, None)
    return {"minimum": minimum, "maximum": maximum}


def _read_feature(stored: Row) -> Feature:
    """A key that format 1 lacks has a default here, since a version's details never change."""
    return Feature(
        name=stored["name"],
        kind=stored["kind"],
        categories=tuple(stored["categories"]),
        match_keys=tuple(stored["match_keys"]),
        is_flag=stored["is_flag"],
        is_float32=stored["is_float32"],
        typical=stored["typical"],
        edges=tuple((edge, is_inside) for edge, is_inside in stored["edges"]),
        counts=tuple(stored["counts"]),
        weights=tuple(stored.get("weights", ())),
        effective_rows=stored.get("effective_rows"),
        sensitivity=stored["sensitivity"],
        takes_missing=stored["takes_missing"],
        takes_unseen=stored["takes_unseen"],
        takes_fractions=stored["takes_fractions"],
        lowest=stored["lowest"],
        trimmed=tuple(stored["trimmed"]),
        derivation=_read_derivation(stored["derivation"]) if stored.get("derivation") else None,
    )


def _read_derivation(stored: Row) -> Derivation:
    return Derivation(
        expression=stored["expression"],
        template=stored["template"],
        inputs=tuple(
            InputColumn(each["name"], each["sql_type"], each["takes_missing"])
            for each in stored["inputs"]
        ),
        sql_type=stored["sql_type"],
        is_infinity_missing=stored["is_infinity_missing"],
    )


def _stored_derivation(derivation: Derivation) -> Row:
    return {
        "expression": derivation.expression,
        "template": derivation.template,
        "inputs": [
            {"name": each.name, "sql_type": each.sql_type, "takes_missing": each.takes_missing}
            for each in derivation.inputs
        ],
        "sql_type": derivation.sql_type,
        "is_infinity_missing": derivation.is_infinity_missing,
    }


def _stored_feature(feature: Feature) -> Row:
    return {
        "name": feature.name,
        "kind": feature.kind,
        "categories": feature.categories,
        "match_keys": feature.match_keys,
        "is_flag": feature.is_flag,
        "is_float32": feature.is_float32,
        "typical": feature.typical,
        "edges": feature.edges,
        "counts": feature.counts,
        "weights": feature.weights,
        "effective_rows": feature.effective_rows,
        "sensitivity": feature.sensitivity,
        "takes_missing": feature.takes_missing,
        "takes_unseen": feature.takes_unseen,
        "takes_fractions": feature.takes_fractions,
        "lowest": feature.lowest,
        "trimmed": feature.trimmed,
        "derivation": feature.derivation and _stored_derivation(feature.derivation),
    }


def read_reason_defaults(stored: Row) -> ReasonDefaults:
    return ReasonDefaults(
        toward=stored["toward"],
        method=stored["method"],
        typical=stored["typical"],
        codes=stored["codes"],
        background=stored["background"],
    )


def stored_reason_defaults(reasons: ReasonDefaults) -> Row:
    return {
        "toward": reasons.toward,
        "method": reasons.method,
        "typical": reasons.typical,
        "codes": reasons.codes,
        "background": reasons.background,
    }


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


def next_version(session: Session, model: str) -> Row:
    """The `version` and `version_id` of a model's next version. A new model is added."""
    engine = session.engine
    if not engine.select("_models", model=model):
        owned = {"model": model, "owner": session.actor, "earlier_versions": []}
        engine.insert("_models", [owned | {"created_at": now()}])
    return engine.row("catalog/numbers.next_version", model=model)


def save_version(session: Session, draft: Version) -> Version:
    """Store a draft as the model's next version. Call it within a transaction."""
    engine = session.engine
    version = replace(draft, **next_version(session, draft.model))
    identity, target, predictor = (
        {"version_id": version.version_id},
        version.target,
        draft.predictor,
    )
    row = identity | {
        "model": version.model,
        "version": version.version,
        "task": target.task,
        "algorithm": version.algorithm,
        "target": target.column.name,
        "positive": target.positive_label,
        "weight": version.weight,
        "threshold": version.threshold,
        "primary_metric": target.primary_metric,
        "baseline": version.baseline and version.baseline.value,
        "calibration": version.calibration,
        "parity_error": predictor and predictor.parity_error,
        "path": predictor and predictor.path,
        "path_reason": predictor and predictor.path_reason,
        "source": version.source,
        "keys": version.keys,
        "time_column": version.time_column,
        "reference_rows": version.reference_rows,
        "holdout_rows": version.holdout_rows,
        "model_hash": version.model_hash,
        "recipe": version.recipe,
        "details": json.dumps(_stored_details(version)),
        "reasons": stored_reason_defaults(version.reasons),
        "notes": version.notes,
        "warnings": version.warnings,
        "created_by": session.actor,
        "created_at": now(),
    }
    features = [
        identity
        | {
            "position": position,
            "feature": each.name,
            "kind": each.kind,
            "typical": each.text_of(each.typical),
            "sensitivity": predictor and each.sensitivity,
            "details": json.dumps(_stored_feature(each), ensure_ascii=False),
        }
        | _stored_range(each)
        for position, each in enumerate(version.features, 1)
    ]
    engine.insert("_versions", [row | {"details_hash": _details_hash([row, *features])}])
    engine.insert("_features", features)
    if predictor:
        engine.insert("_graphs", [identity | {"graph": predictor.read_graph()}])
    return version


def _stored_details(version: Version) -> Row:
    target, external = version.target, version.external_score
    check = version.predictor.check if version.predictor else None
    effects = version.predictor.effects if version.predictor else None
    return {
        "target": {
            "column": _stored_feature(target.column),
            "sql_type": target.sql_type,
            "positive": target.positive,
            "has_probabilities": target.has_probabilities,
            "is_ranking": target.is_ranking,
        },
        "output": version.baseline and _stored_feature(version.baseline.output),
        "id_columns": version.id_columns,
        "source_fingerprint": version.source_fingerprint,
        "check": check
        and {"rows": check.rows, "outputs": check.outputs, "tolerance": check.tolerance},
        "effects": effects
        and {
            "method": effects.method,
            "shap_definition": effects.shap_definition,
            "background_rows": effects.background_rows,
        },
        "external_score": external
        and {"columns": external.columns, "lower_is_positive": external.lower_is_positive},
    }


def save_threshold(engine: Engine, version: Version, threshold: float | None) -> None:
    engine.update("_versions", {"version_id": version.version_id}, threshold=threshold)


def save_range(engine: Engine, version: Version, feature: Feature) -> None:
    identity = {"version_id": version.version_id, "feature": feature.name}
    engine.update("_features", identity, **_stored_range(feature))


def save_costs(
    engine: Engine, version: Version, false_positive: float, false_negative: float
) -> None:
    engine.update(
        "_versions",
        {"version_id": version.version_id},
        false_positive_cost=false_positive,
        false_negative_cost=false_negative,
    )


def save_reason_defaults(engine: Engine, version: Version) -> None:
    """Store a version's reason settings, and the typical values that follow from them."""
    identity = {"version_id": version.version_id}
    engine.update("_versions", identity, reasons=stored_reason_defaults(version.reasons))
    for feature, value in zip(version.features, version.typical, strict=True):
        engine.update(
            "_features", identity | {"feature": feature.name}, typical=feature.text_of(value)
        )


def save_owner(engine: Engine, model: str, owner: str) -> None:
    engine.update("_models", {"model": model}, owner=owner)


def save_production(engine: Engine, model: str, version: int, earlier: list[int]) -> None:
    """`earlier` lists the versions that were in production before, for `rollback`."""
    engine.update("_models", {"model": model}, production_version=version, earlier_versions=earlier)
