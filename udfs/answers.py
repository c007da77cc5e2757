"""From a model's outputs to each row's decision and its reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustsql.udfs.inputs import Floats, Integers
from trustsql.udfs.model import Model
from trustsql.udfs.ranking import largest, pick

SMALLEST_REASON = 1e-9


@dataclass(frozen=True)
class Question:
    """What is asked of each row. Classes are given by their position."""

    reasons: int = 0
    positive: int | None = None
    threshold: float | None = None
    toward: int | None = None
    method: str = "typical"


class Reasons(NamedTuple):
    """Each row's largest effects, largest first."""

    features: Integers  # [row, rank]
    effects: Floats  # [row, rank]; 0 where the effect is no reason


def decide(outputs: Floats, question: Question) -> Integers:
    """The position of each row's answer among the outputs."""
    if question.threshold is None or question.positive is None:
        return outputs.argmax(axis=1)
    reaches = outputs[:, question.positive] >= question.threshold
    return np.where(reaches, question.positive, 1 - question.positive)


def explain(model: Model, rows: Floats, question: Question) -> tuple[Floats, Reasons]:
    """The rows' outputs, and their reasons by the effect of each feature against its typical value."""
    outputs, features, at_typical = model.contrast(rows, question.reasons)
    about = decide(outputs, question) if question.toward is None else question.toward
    each_row = np.arange(len(rows))
    effects = outputs[each_row, about][:, None] - at_typical[each_row, :, about]
    effects *= (np.abs(effects) if question.toward is None else effects) >= SMALLEST_REASON
    slots = largest(effects, features, question.reasons)
    return outputs, Reasons(np.take_along_axis(features, slots, axis=1), pick(effects, slots))
