"""Reads a model's fairness settings against one of its versions."""

from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, listed
from trustsql.sources.features.binding import Label, code_of, column_names

SIDES = ("low", "high")  # of a regression's median


def favourable_position(engine: Engine, version: Version, favourable: Label | None) -> int:
    if version.target.labels:
        if favourable is None:
            raise UsageError(
                f"`set_fairness` needs `favourable`: which of {listed(version.target.labels)}"
                " people would want."
            )
        return int(code_of(engine, version.target.column, favourable, "`favourable`"))
    side = str(favourable or "high").lower().replace("above", "high").replace("below", "low")
    if side not in SIDES:
        raise TrustError(
            f"For a regression, `favourable` is 'high' or 'low', not '{favourable}'.",
            code="invalid_argument",
        )
    return SIDES.index(side)


def attributes_in_features(engine: Engine, version: Version) -> list[str]:
    """A warning, if the model uses an attribute that it is checked for."""
    settings = read_fairness(engine, version.model)
    checked = set(map(name_key, settings.attributes if settings else ()))
    used = [name for name in column_names(version.features) if name_key(name) in checked]
    if not used or version.predictor is None:  # the features of a score are only watched
        return []
    return [
        f"{version} uses {listed(used)} both as a feature and as a fairness attribute, so it can"
        " decide, and give reasons, by it. To stop that, train without it: `exclude`."
    ]
