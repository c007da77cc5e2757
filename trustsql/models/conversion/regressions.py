"""statsmodels' fitted regressions: least squares, generalised linear, binary and count models."""

from typing import Any

import numpy as np

from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.dispatch import class_path
from trustsql.models.conversion.fields import EstimatorOutput, Field, weighted_sums
from trustsql.models.conversion.formulas import Formula
from trustsql.models.conversion.smooth import add_normal_probability

_LINKS = {
    "statsmodels.discrete.discrete_model.Logit": "logit",
    "statsmodels.discrete.discrete_model.NegativeBinomial": "log",
    "statsmodels.discrete.discrete_model.Poisson": "log",
    "statsmodels.discrete.discrete_model.Probit": "probit",
    "statsmodels.regression.linear_model.GLS": "identity",
    "statsmodels.regression.linear_model.OLS": "identity",
    "statsmodels.regression.linear_model.WLS": "identity",
    "statsmodels.regression.quantile_regression.QuantReg": "identity",
}
_GLM = "statsmodels.genmod.generalized_linear_model.GLM"
_CONSTANTS = {"const", "Intercept", "intercept"}


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels.")


class Regression:
    """What a results object says about its model's columns and link function."""

    def __init__(self, results: Any) -> None:
        self.model = model = results.model
        kind = class_path(type(model))
        if kind not in {*_LINKS, _GLM}:
            raise UnsupportedError(f"is a fitted {type(model).__name__}, which is not supported")
        self.link = _LINKS.get(kind) or type(model.family.link).__name__.lower()
        is_binomial = kind == _GLM and type(model.family).__name__ == "Binomial"
        self.is_binary = is_binomial or (kind != _GLM and self.link in {"logit", "probit"})
        self.formula = _read_formula(model) if hasattr(model, "formula") else None
        self.terms = list(model.exog_names)
        if type(model).__name__ == "NegativeBinomial" and self.terms[-1] == "alpha":
            self.terms.pop()  # the dispersion, which does not change the mean
        self.weights = np.asarray(results.params, np.float64)[: len(self.terms)]
        at = model.data.const_idx
        self.constant = at if at is not None and self.terms[at] in _CONSTANTS else None
        variables = [name for position, name in enumerate(self.terms) if position != self.constant]
        self.names = self.formula.names if self.formula else variables


def _read_formula(model: Any) -> Formula:
    design = getattr(model.data, "model_spec", None) or model.data.design_info  # before 0.15
    if not type(design).__module__.startswith("patsy."):
        raise UnsupportedError("has a formula that formulaic read, and only patsy's are supported")
    if getattr(model.data, "frame", None) is None:
        raise UnsupportedError("no longer has the data that tells which names are its columns")
    return Formula(design, set(map(str, model.data.frame.keys())))


def add_regression(graph: GraphBuilder, results: Any, columns: list[Field]) -> EstimatorOutput:
    fitted = Regression(results)
    design: list[Field | None] = list(columns)
    if fitted.formula:
        design = fitted.formula.add_columns(graph, columns)
    elif fitted.constant is not None:
        design.insert(fitted.constant, None)
    is_constant = np.array([each is None for each in design])
    terms = [each for each in design if each]
    sums = weighted_sums(graph, terms, fitted.weights[~is_constant, None])
    margins = graph.by("Add", sums, fitted.weights[is_constant].sum())
    if graph.booster_call.offset is not None:
        margins = graph.add("Add", margins, graph.booster_call.offset)
    return EstimatorOutput(_mean(graph, fitted, margins))


def _mean(graph: GraphBuilder, fitted: Regression, margins: str) -> str:
    """The inverse of the link function."""
    match fitted.link:
        case "identity":
            return margins
        case "logit":
            return graph.add("Sigmoid", margins)
        case "log":
            return graph.add("Exp", margins)
        case "probit":
            return add_normal_probability(graph, margins)
        case "cloglog":
            survival = graph.add("Exp", graph.by("Mul", graph.add("Exp", margins), -1))
            return graph.add("Sub", graph.constant(1), survival)
        case "loglog":
            rate = graph.add("Exp", graph.by("Mul", margins, -1))
            return graph.add("Exp", graph.by("Mul", rate, -1))
        case "power" | "inversepower" | "inversesquared" | "sqrt":
            return graph.by("Pow", margins, 1 / fitted.model.family.link.power)
    raise UnsupportedError(f"has the link function '{fitted.link}'")
