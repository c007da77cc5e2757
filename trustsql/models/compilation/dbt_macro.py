"""A compiled model as a dbt macro, which picks its SQL by the adapter that runs it."""

import json
from collections.abc import Mapping

from trustsql.engines.quoting import Sql

SOURCE = Sql("\0relation\0")  # stands for the macro's argument


def dbt_macro(
    name: str, header: str, queries: Mapping[str, str], refusals: Mapping[str, str]
) -> str:
    """`queries` and `refusals` are by adapter. Adapters with the same query share a branch."""
    adapters: dict[str, list[str]] = {}
    for adapter, query in queries.items():
        adapters.setdefault(query, []).append(adapter)
    branches = [(own, _as_template(query)) for query, own in adapters.items()]
    branches += [([adapter], _refusal(why)) for adapter, why in refusals.items()]
    lines = [f"{{% macro {name}(relation) %}}", _as_template(header)]
    for at, (own, body) in enumerate(branches):
        lines += [f"{{% {'elif' if at else 'if'} target.type in {json.dumps(own)} %}}", body]
    unknown = _refusal(f"{name} has SQL only for these adapters: {', '.join(queries)}.")
    return "\n".join([*lines, "{% else %}", unknown, "{% endif %}", "{% endmacro %}", ""])


def _as_template(sql: str) -> str:
    """A name or a category must not be read as Jinja, which would also change a line's ending."""
    plain = sql.replace("{", "{{ '\\x7b' }}").replace("\r", "{{ '\\r' }}")
    # With --empty or microbatches, dbt writes a relation as a subquery that has its own alias.
    return plain.replace(SOURCE, "(select * from {{ relation }})")


def _refusal(message: str) -> str:
    text = json.dumps(message).replace("{", "\\x7b").replace("}", "\\x7d")
    return f"{{{{ exceptions.raise_compiler_error({text}) }}}}"
