"""Which model a node stands for, so that targets which share a database keep their own."""

from typing import NamedTuple

from trustsql.catalog.dbt_nodes import (
    Maker,
    is_isolated,
    isolate_stream,
    read_makers,
    release_stream,
    views_of_versions,
)
from trustsql.catalog.numbers import newest_version
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, listed
from trustsql.interfaces.dbt.node import Node
from trustsql.results import Row

_FIXTURE = "__dbt__cte__"  # begins the name of a ref() in a unit test


class UsedModel(NamedTuple):
    name: str
    maker: Maker | None

    def is_borrowed_by(self, node: Node) -> bool:
        """Whether another target makes the model, as it does under --defer."""
        return (
            self.maker is not None
            and self.maker.target_schema != node.target_schema.lower()
            and self.maker.schema != node.table.schema.lower()
        )


def find_model_of(engine: Engine, given: Row | str, target_schema: str) -> UsedModel:
    """`given` is a model's name, or the parts of the name of the node that makes it."""
    makers = read_makers(engine)
    if isinstance(given, str):
        name = given
    else:
        name, is_fixture = given["name"].removeprefix(_FIXTURE), given["name"].startswith(_FIXTURE)
        for maker in makers:
            is_there = (
                maker.target_schema == target_schema.lower()
                if is_fixture
                else maker.schema == given["schema"].lower()
            )
            if is_there and maker.name == name.lower():
                return UsedModel(maker.model, maker)
    return UsedModel(name, next((each for each in makers if each.model == name), None))


def name_to_make(node: Node, asked: str | None) -> str:
    """The model that a node adds versions to. It is never one that another node or a person made,
    unless `asked` names it and no other node makes it.
    """
    engine, table = node.engine, node.table
    makers, place = read_makers(engine), (table.schema.lower(), table.name.lower())
    others = {each.model: each for each in makers if (each.schema, each.name) != place}
    if asked is not None:
        other = others.get(asked)
        if other and find_exactly(engine, TableName(engine.database, other.schema, other.name)):
            raise TrustError(
                f"The model '{asked}' is made by the node {other.schema}.{other.name}. Give this"
                " target another `model`, or drop that view to hand the model over.",
                code="already_exists",
            )
        return asked
    if own := next((each for each in makers if (each.schema, each.name) == place), None):
        return own.model
    if table.name not in others:
        if not newest_version(engine, table.name):
            return table.name
        # An earlier release kept no record of a model's node, apart from the node's view.
        schemas = views_of_versions(engine, table.name)
        if schemas == [place[0]]:
            return table.name
        if place[0] in schemas:
            raise TrustError(
                f"The schemas {listed(schemas)} have all built the model '{table.name}'. Drop its"
                " view in each but production's, so that they get models of their own.",
                code="ambiguous",
            )
    name = f"{table.name}__{table.schema}"
    node.warnings.append(
        f"The model '{table.name}' was not made by this node, so this one is named '{name}'."
    )
    return name


def place_stream(node: Node, model: UsedModel, stream: str) -> None:
    """Keep a node's runs out of the verdict of a model that it has only borrowed."""
    if model.maker and model.is_borrowed_by(node):
        isolate_stream(node.engine, model.name, stream)
        node.notes.append(
            f"'{model.name}' is made in the schema '{model.maker.schema}', by another target. This"
            " node uses its settings as they are, and does not affect its health."
        )
    elif is_isolated(node.engine, model.name, stream):
        release_stream(node.engine, model.name, stream)
