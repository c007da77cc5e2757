"""Each feature's effect on a row's outputs, in SQL."""

from dataclasses import dataclass

import numpy as np

from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import read_background
from trustsql.models.compilation.link import Link
from trustsql.models.compilation.margins import Margins
from trustsql.models.compilation.operators import Operators, Term
from trustsql.models.prediction import load_model, shap_model
from trustsql.udfs.averaged import representative_values
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.question import Question
from trustsql.udfs.shap.score import find_score


@dataclass(frozen=True)
class Replacing:
    """An effect is the output, minus its mean with the feature at each of some values."""

    values: Floats  # [value, feature]
    shares: Floats

    def effects(self, operators: Operators, margins: Margins, link: Link) -> list[list[Term]]:
        """As [feature, output]; of two classes, for the second alone."""
        outputs, effects = _distinct(link(margins.values)), []
        for feature, (values, shares) in enumerate(zip(self.values.T, self.shares.T, strict=True)):
            gaps = []
            for value in values[shares > 0].tolist():
                changes = zip(margins.values, margins.changes(feature, value), strict=True)
                there = _distinct(link([operators("Add", *pair) for pair in changes]))
                gaps.append([operators("Sub", *pair) for pair in zip(outputs, there, strict=True)])
            weights = shares[shares > 0].tolist()
            effects.append([operators.weighted(own, weights) for own in zip(*gaps, strict=True)])
        return effects


@dataclass(frozen=True)
class AdditiveShap:
    """In an additive model, a feature's SHAP value moves exactly as its own term does."""

    typical: list[float]
    at_typical: Floats  # the SHAP values there, as [feature, output]
    weights: Floats  # from margins to the score, as [margin, output]

    def effects(self, operators: Operators, margins: Margins, link: Link) -> list[list[Term]]:
        return [
            [
                operators("Sub", start, operators.weighted(changes, weights))
                for start, weights in zip(starts, self.weights.T.tolist(), strict=True)
            ]
            for feature, starts in enumerate(self.at_typical.tolist())
            for changes in [margins.changes(feature, float(self.typical[feature]))]
        ]


Method = Replacing | AdditiveShap


def read_method(engine: Engine, version: Version, question: Question) -> Method:
    """'shap' is only for an additive model."""
    typical = np.array([version.typical], np.float64)
    if question.method == "typical":
        return Replacing(typical, np.ones(typical.shape))
    background = read_background(engine, version, question.background)
    if question.method == "average":
        inputs = [each.input for each in version.features]
        return Replacing(*representative_values(inputs, background.rows))
    model = shap_model(version, background, tuned=False)
    if not model.is_exact:
        raise UnrecognisedError("its SHAP values are sampled, so pass method='typical'")
    score = find_score(version.require_predictor().read_graph(), load_model(version, tuned=False))
    return AdditiveShap(version.typical, model.values(typical)[:, :, 0].T, score.weights)


def _distinct(outputs: list[Term]) -> list[Term]:
    return outputs[1:] if len(outputs) == 2 else outputs
