"""The small boosted models that a diagnosis fits to its samples."""

from collections.abc import Sequence

import numpy as np

from trustsql.analysis.diagnosis.sample import Sample
from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Array, Floats

_MOST_FEATURES = 60
_MOST_CATEGORIES = 60
_MOST_OUTPUTS = 10


def informative(features: Sequence[Feature], has_predictor: bool) -> list[int]:
    """The positions of the features that the model may use, those that it uses most first.

    One that never varied in training, such as the year, would make every later row look new.
    """
    used = [
        at
        for at, each in enumerate(features)
        if np.count_nonzero(each.counts) > 1 and (each.sensitivity or not has_predictor)
    ]
    return sorted(used, key=lambda at: -(features[at].sensitivity or 0))[:_MOST_FEATURES]


class Booster:
    """Learns from some features of a sample's rows, and from the model's own output."""

    def __init__(
        self, features: Sequence[Feature], has_predictor: bool, also: Sequence[int] = ()
    ) -> None:
        """`also` has the positions of features that matter now, even if they did not before."""
        self._features = {at: features[at] for at in [*informative(features, has_predictor), *also]}

    def inputs(self, sample: Sample) -> Floats:
        columns = []
        for at, feature in self._features.items():
            values = sample.features[:, at]
            if feature.kind == "category":  # the rarer ones share a code
                beyond = np.maximum(values - feature.input.unseen_code + 1, 0)
                values = np.minimum(values, _MOST_CATEGORIES) + beyond
            columns.append(values)
        outputs = sample.outputs[:, 1:] if sample.outputs.shape[1] == 2 else sample.outputs
        return np.column_stack([*columns, outputs[:, :_MOST_OUTPUTS]])

    def predict(
        self,
        inputs: Floats,
        values: Array,
        weights: Floats,
        others: Floats,
        *,
        as_log_odds: bool = False,
        rounds: int = 25,
    ) -> Floats:
        """Fit the values, and predict them for the other inputs."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        # scikit-learn cannot bin a column that has no values.
        is_kept = np.asarray(~np.isnan(inputs).all(axis=0))
        is_category = np.zeros(len(is_kept), np.bool_)
        is_category[: len(self._features)] = [
            each.kind == "category" for each in self._features.values()
        ]
        inputs, others = inputs[:, is_kept], others[:, is_kept]
        kind = HistGradientBoostingClassifier if as_log_odds else HistGradientBoostingRegressor
        model = kind(
            max_iter=rounds,
            learning_rate=0.25,
            max_leaf_nodes=int(np.clip(len(inputs) // 400, 4, 16)),
            min_samples_leaf=20,
            l2_regularization=1.0,
            max_bins=64,
            categorical_features=is_category[is_kept],
            early_stopping=False,
            random_state=0,
        ).fit(inputs, values, None if np.ptp(weights) == 0 else weights / weights.mean())
        return np.asarray(model.decision_function(others) if as_log_odds else model.predict(others))
