import warnings

import numpy as np
import pytest
from reference import outputs_of
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from support import customers, frame_of, version_of

PARAMETERS = {
    "boosted": {"max_iter": 15, "max_leaf_nodes": 8},
    "forest": {"n_estimators": 5, "n_jobs": 1},
    "linear": {},
}


class Twin(BaseEstimator):
    """The scikit-learn model behind a version, over raw rows, and the rows that it kept."""

    def __init__(self, warehouse, trained):
        self.warehouse, self.trained = warehouse, trained
        self.version_ = version_of(warehouse, trained.model, trained.version)
        self.names_ = [feature.name for feature in self.version_.features]
        self.classes_ = np.array(self.version_.target.labels)

    def kept(self, part):
        frame = frame_of(self.warehouse, f"from trust._{part}_{self.version_.version_id}")
        return frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))

    def fit(self, rows, outcomes):
        return self

    def outputs(self, frame):
        return outputs_of(self.trained.pipeline, self.version_, frame)


class TwinClassifier(ClassifierMixin, Twin):
    def predict_proba(self, frame):
        return self.outputs(frame)

    def predict(self, frame):
        return self.classes_[self.outputs(frame).argmax(axis=1)]


class TwinRegressor(RegressorMixin, Twin):
    def predict(self, frame):
        return self.outputs(frame)[:, 0]


@pytest.fixture
def fit(wh):
    """Trains the model `m`, by default on synthetic customers, and gives its twin."""

    def fit(target="churned", algorithm="boosted", frame=None, parameters=None, **options):
        frame = customers(700, seed=1).drop(columns="id") if frame is None else frame
        parameters = PARAMETERS[algorithm] | (parameters or {})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The holdout score is near perfect")
            trained = wh.train(
                "m", frame, target, algorithm=algorithm, parameters=parameters, **options
            )
        return (TwinRegressor if trained.task == "regression" else TwinClassifier)(wh, trained)

    return fit
