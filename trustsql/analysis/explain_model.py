"""The `explain_model` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trustsql.analysis import explanation_tables
from trustsql.catalog.explanations import ExplanationView, read_explanation_view
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.models.explanations.attribution import why_no_gradient
from trustsql.models.explanations.context import MOST_ROWS, ExplanationContext
from trustsql.models.explanations.methods import METHODS, compute, missing
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import feature_named

_FEWEST_ROWS = 10


@dataclass(kw_only=True)
class ModelExplanation(Result):
    """Each list holds the rows of the view of that name, for one version or both."""

    model: str
    version: int
    against: int | None
    computed: list[str]
    explanations: list[Row]
    importance: list[Row]
    effects: list[Row]
    interactions: list[Row]
    interaction_effects: list[Row]
    in_detail: bool = field(repr=False)

    def rows(self) -> list[Row]:
        return self.explanations

    def summary(self) -> Iterator[str | Table]:
        beside = "" if self.against is None else f", beside version {self.against}"
        yield f"'{self.model}' version {self.version}{beside}."
        for method in METHODS:
            runs = [
                row
                for row in self.explanations
                if row["method"] == method and row["status"] == "measured"
            ]
            tables = explanation_tables.MethodTables(runs, is_comparing=self.against is not None)
            if not runs:
                continue
            if method == "interactions":
                yield from tables.interactions(self.interactions, self.interaction_effects)
            elif method in {"pdp", "ale"}:
                points = [row for row in self.effects if row["method"] == method]
                yield from tables.points(points) if self.in_detail else tables.curves(points)
            else:
                yield tables.importance([row for row in self.importance if row["method"] == method])


def explain_model(
    session: Session,
    model: str,
    *,
    methods: Sequence[str] = (),
    version: int | None = None,
    against: int | None = None,
    features: Sequence[str] = (),
    rows: int | None = None,
) -> ModelExplanation:
    """Show what a model has learned: importance, effect curves and interactions.

    What is not stored yet is computed first.

    Args:
        methods: Any of permutation, shap, expected_gradients, pdp, ale and interactions. By
            default, all.
        against: Another version, to show side by side.
        features: Show only these, with each point of their curves.
        rows: Compute afresh, on this many sampled rows.
    """
    engine, asked = session.engine, _read_methods(methods)
    if rows is not None and not _FEWEST_ROWS <= rows <= MOST_ROWS:
        raise UsageError(f"`rows` must be from {_FEWEST_ROWS} to {MOST_ROWS:,}, not {rows:,}.")
    stored = read_version(engine, model, version)
    if against == stored.version:
        raise UsageError(f"`against` is {against}, which is the version shown. Name another.")
    versions = [stored] if against is None else [stored, read_version(engine, model, against)]
    for each in versions:
        each.require_predictor()
    names = {_feature_of(versions, name) for name in features}
    if (
        "expected_gradients" in asked
        and "shap" not in asked
        and any(map(why_no_gradient, versions))
    ):
        asked.append("shap")

    computed: dict[str, None] = {}
    for each in versions:
        wanted = asked if rows else missing(engine, each, asked)
        compute(ExplanationContext(session, each, rows), wanted)
        computed |= dict.fromkeys(wanted)

    def read(view: ExplanationView) -> list[Row]:
        return [
            row
            for each in versions
            for row in _stored(engine, each, view, asked)
            if not names
            or "feature" not in row
            or names & {row["feature"], row.get("other_feature")}
        ]

    explanations = read("explanations")
    return ModelExplanation(
        model=model,
        version=stored.version,
        against=against,
        computed=list(computed),
        explanations=explanations,
        importance=read("importance"),
        effects=read("effects"),
        interactions=read("interactions"),
        interaction_effects=read("interaction_effects"),
        in_detail=bool(names),
        notes=[
            note if against is None else f"Version {row['version']}: {note}"
            for row in explanations
            for note in row["notes"]
        ],
    )


def _read_methods(methods: Sequence[str]) -> list[str]:
    names = [str(name).lower().replace("-", "_") for name in methods]
    for name in names:
        if name not in METHODS:
            raise TrustError(
                f"There is no method named '{name}'. {suggestion(name, METHODS)}",
                code="invalid_argument",
            )
    return [method for method in METHODS if method in names or not names]


def _feature_of(versions: Sequence[Version], name: str) -> str:
    try:
        return feature_named(versions[-1], name).name
    except TrustError:
        return feature_named(versions[0], name).name


def _stored(
    engine: Engine, version: Version, view: ExplanationView, methods: Sequence[str]
) -> list[Row]:
    filled_by = {
        "explanations": METHODS,
        "importance": ["permutation", "shap", "expected_gradients"],
        "effects": ["pdp", "ale"],
    }.get(view, ["interactions"])
    if not set(filled_by) & set(methods):
        return []
    found = read_explanation_view(engine, version, view)
    return [row for row in found if row.get("method", "interactions") in methods]
