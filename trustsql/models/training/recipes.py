"""The models that `train` can fit, as scikit-learn pipelines over coded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from trustsql.coded_rows import Input
from trustsql.column_names import name_key
from trustsql.models.conversion.boosting import (
    BoostingClassifier,
    BoostingRegressor,
    load_lightgbm,
    takes_parameter,
)
from trustsql.models.conversion.rare import GroupRare
from trustsql.models.training.monotone import CONSTRAINTS

LIGHTGBM = "lightgbm"
_CATEGORIES_IN_TREES = 250  # gradient boosting takes at most 255
_CATEGORIES_IN_LINEAR = 100
_FOREST_LEAVES = 4_096  # per tree, shared among the classes, which bounds the graph's size


@dataclass(frozen=True)
class Recipe:
    """An algorithm, and the scikit-learn parameters of its final step.

    Monotone constraints are by feature name, so that they hold when an ablation drops a feature.
    With `prefers_lightgbm`, LightGBM does the boosting if it loads and takes all the parameters.
    """

    algorithm: str
    parameters: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    prefers_lightgbm: bool = False

    @property
    def library(self) -> str:
        is_lightgbm = (
            self.prefers_lightgbm
            and self.algorithm == "boosted"
            and all(takes_parameter(*each) for each in self.parameters.items())
            and load_lightgbm()
        )
        return LIGHTGBM if is_lightgbm else "scikit-learn"

    def build(self, inputs: Sequence[Input], classes: int) -> Any:
        """An unfitted pipeline.

        A classifier's target is the position of its label. For a regression, `classes` is 0.
        """
        categories = [at for at, each in enumerate(inputs) if each.categories is not None]
        keep = _CATEGORIES_IN_LINEAR if self.algorithm == "linear" else _CATEGORIES_IN_TREES
        crowded = {
            at: inputs[at].missing_code for at in categories if inputs[at].unseen_code > keep
        }
        steps = [("rare", GroupRare(crowded, keep))]
        if self.algorithm == "linear":
            numbers = [at for at in range(len(inputs)) if at not in categories]
            steps.append(("encode", _linear_encoding(numbers, categories)))
            model = LogisticRegression(max_iter=1_000) if classes else Ridge(tol=1e-8)
        elif self.library == LIGHTGBM:
            model = (BoostingClassifier if classes else BoostingRegressor)(categories)
        elif self.algorithm == "boosted":
            boosted = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
            model = boosted(categorical_features=categories or None, early_stopping=False)
        else:
            forest = RandomForestClassifier if classes else RandomForestRegressor
            model = forest(
                max_leaf_nodes=_FOREST_LEAVES // (classes if classes > 2 else 1), n_jobs=-1
            )
        seeding = {"random_state": self.seed} if hasattr(model, "random_state") else {}
        parameters: dict[str, Any] = seeding | self.parameters
        if isinstance(by_name := parameters.get(CONSTRAINTS), dict):
            directions = {name_key(name): direction for name, direction in by_name.items()}
            parameters[CONSTRAINTS] = [directions.get(name_key(each.name), 0) for each in inputs]
        model.set_params(**parameters)
        return Pipeline([*steps, ("model", model)])


def _linear_encoding(numbers: list[int], categories: list[int]) -> Any:
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return ColumnTransformer(
        [
            ("numbers", make_pipeline(imputer, StandardScaler()), numbers),
            ("categories", OneHotEncoder(handle_unknown="ignore"), categories),
        ]
    )
