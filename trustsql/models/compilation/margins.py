"""A model's margins (raw scores) in SQL: a term for each feature, and the trees that mix them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.quoting import Sql
from trustsql.models.compilation.columns import encoded, ranges, stepwise
from trustsql.models.compilation.operators import Operators, Term
from trustsql.models.compilation.splits import Conditions
from trustsql.models.compilation.trees import Ensemble, TreeWriter
from trustsql.udfs.graph.columns import Column, code_table, encode_values
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.stages import split_stages
from trustsql.udfs.graph.trees import Trees


class Graph:
    """A version's graph, read once for any number of dialects. Raises `UnrecognisedError`."""

    def __init__(self, version: Version) -> None:
        predictor = version.require_predictor()
        self.inputs = [each.input for each in version.features]
        self.typical = version.typical
        self.stages = split_stages(predictor.read_graph(), self.inputs)
        if predictor.path == "general":
            raise UnrecognisedError(predictor.path_reason)
        self.widths = [core.width for core in self.stages.cores]
        self.ensembles: list[tuple[int, Ensemble]] = []  # each with its first margin
        # By margin and feature.
        self.weights: dict[tuple[int, int], list[tuple[Column, float]]] = defaultdict(list)
        for at, core in enumerate(self.stages.cores):
            first = sum(self.widths[:at])
            if isinstance(core.body, Trees):
                self.ensembles.append((first, Ensemble(core.body, core.columns, self.inputs)))
                continue
            for column, weights in zip(core.columns, core.body.tolist(), strict=True):
                for margin, weight in enumerate(weights, first):
                    self.weights[margin, column.feature].append((column, weight))

    @property
    def split_count(self) -> int:
        return sum(len(ensemble.splits) for _, ensemble in self.ensembles)

    @cached_property
    def is_additive(self) -> bool:
        """Whether each margin is a sum of terms that have one feature each."""
        return all(
            ensemble.only_feature(root) is not None
            for _, ensemble in self.ensembles
            for root in ensemble.roots
        )


class Margins:
    """The trees are run only for the rows that `is_read` holds for."""

    def __init__(
        self, graph: Graph, operators: Operators, values: Sequence[Sql], is_read: Sql
    ) -> None:
        self._graph, self._operators, self._values = graph, operators, values
        self._is_read = is_read
        program, conditions = operators.program, Conditions(operators, values)
        self._writers = [TreeWriter(each, program, conditions) for _, each in graph.ensembles]
        trees: dict[tuple[int, int | None], list[Sql]] = defaultdict(list)
        for (first, ensemble), writer in zip(graph.ensembles, self._writers, strict=True):
            for root, output in zip(ensemble.roots, ensemble.outputs, strict=True):
                feature = ensemble.only_feature(root) if graph.is_additive else None
                trees[first + output, feature].append(writer.tree(root))
        self._trees = {key: program.total_of_trees(own, is_read) for key, own in trees.items()}
        self._linear = {key: self._term(key[1], own) for key, own in graph.weights.items()}
        terms: list[list[Term]] = [[] for _ in range(sum(graph.widths))]
        for (margin, _), term in [*self._linear.items(), *self._trees.items()]:
            terms[margin].append(term)
        self.values = [operators.total(own) for own in terms]
        self.refusals = conditions.refusals

    def changes(self, feature: int, value: float) -> list[Term]:
        """How far each margin moves when the feature is given this coded value."""
        graph, operators = self._graph, self._operators
        moves: list[list[Term]] = [[] for _ in self.values]
        for margin, own in enumerate(moves):
            if (term := self._linear.get((margin, feature))) is not None:
                (there,) = _weighted(graph.weights[margin, feature], np.array([value]))
                own.append(operators("Sub", float(there), term))
        for (first, ensemble), writer in zip(graph.ensembles, self._writers, strict=True):
            fixed, trees = ensemble.fixing(feature, value), defaultdict(list)
            for root, output in zip(ensemble.roots, ensemble.outputs, strict=True):
                if ensemble.tests(root, feature) and graph.is_additive:
                    moves[first + output].append(ensemble.leaves[~ensemble.past(root, fixed)])
                elif ensemble.tests(root, feature):
                    trees[first + output].append(writer.change(root, feature, fixed))
            for margin, changes in trees.items():
                moves[margin].append(operators.program.total_of_trees(changes, self._is_read))
        return [
            operators("Sub", operators.total(own), self._trees.get((margin, feature), 0.0))
            for margin, own in enumerate(moves)
        ]

    def _term(self, feature: int, weights: list[tuple[Column, float]]) -> Term:
        """A feature's weighted columns, added up."""
        operators, program = self._operators, self._operators.program
        source, value = self._graph.inputs[feature], self._values[feature]
        if source.categories is not None:
            columns, factors = zip(*weights, strict=True)
            table = code_table(columns, source) @ np.array(factors)
            pieces = [operators.sql(each) for each in table.tolist()]
            return program.piecewise(value, range(source.missing_code), pieces)
        flat = [each for each in weights if each[0].is_flat]
        straight = [each for each in weights if each[0].slope is not None and not each[0].is_flat]
        curved = [each for each in weights if each[0].slope is None and not each[0].is_flat]
        edges, points = ranges(np.array([edge for column, _ in flat for edge in column.breaks]))
        middle = float(np.nan_to_num(self._graph.typical[feature]))
        heights = _weighted(flat, points) + _weighted(straight, np.array([middle]))
        slope = sum((column.slope or 0) * weight for column, weight in straight)
        present = operators.weighted(
            [
                stepwise(operators, value, edges, heights),
                operators("Sub", value, middle),
                *(encoded(operators, column, value) for column, _ in curved),
            ],
            [1.0, slope, *(weight for _, weight in curved)],
        )
        when_missing = operators.sql(float(_weighted(weights, np.array([np.nan]))[0]))
        return program.choose([(program("is_null", value), when_missing)], operators.sql(present))


def _weighted(weights: Sequence[tuple[Column, float]], values: Floats) -> Floats:
    if not weights:
        return np.zeros(len(values))
    columns, factors = zip(*weights, strict=True)
    return np.asarray(encode_values(columns, values) @ np.array(factors))
