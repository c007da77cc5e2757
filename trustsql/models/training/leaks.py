"""Warns of a holdout score that is too good to be true."""

from trustsql.errors import listed
from trustsql.models.creation import Measured

_NEAR_PERFECT = {"roc_auc": 0.995, "f1_macro": 0.99, "r2": 0.99}
_NAMED_FROM = 0.2  # a feature is named from this share of the highest sensitivity


def leak_warnings(found: Measured) -> list[str]:
    scores = {name: found.metrics.get(name) or 0 for name in _NEAR_PERFECT}
    metric = next((name for name, level in _NEAR_PERFECT.items() if scores[name] >= level), None)
    if metric is None:
        return []
    ranked = sorted(found.version.features, key=lambda feature: -feature.sensitivity)
    names = [
        each.name for each in ranked if each.sensitivity >= _NAMED_FROM * ranked[0].sensitivity
    ]
    return [
        f"The holdout score is near perfect ({metric} {scores[metric]:.4f}), which often means a"
        f" leak. The target is given away by {listed(names)}. `exclude` any that would not be"
        " known at the time of a prediction."
    ]
