"""Renders pages. Everything that a template prints is escaped, except the charts' SVG."""

from functools import cache
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from trustsql.analysis.explanation_tables import grouped
from trustsql.catalog.audit import now
from trustsql.errors import counted
from trustsql.reporting import figures, formats, learned


def environment_with(*loaders: BaseLoader) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("trustsql.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for name in ("number", "percent", "day", "moment", "cell", "tone", "details"):
        environment.filters[name] = getattr(formats, name)
    environment.filters |= {"counted": counted, "grouped": grouped}
    environment.globals |= {"figures": figures, "learned": learned, "now": now}
    environment.globals["command"] = formats.command
    return environment


_environment = cache(environment_with)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
