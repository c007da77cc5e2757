"""Renders pages. Everything that a template prints is escaped, except the charts' SVG."""

from functools import cache
from typing import Any

from jinja2 import (
    BaseLoader,
    ChoiceLoader,
    Environment,
    FileSystemBytecodeCache,
    PackageLoader,
    StrictUndefined,
)

from trustsql.analysis.explanation_tables import grouped
from trustsql.catalog.audit import now
from trustsql.errors import counted
from trustsql.reporting import (
    comparison_figures,
    figures,
    formats,
    grade_figures,
    learned,
    one_feature,
)
from trustsql.reporting.answer import answer_of
from trustsql.reporting.diagnosis_figures import diagnosis_figures
from trustsql.reporting.grades import p_value_text


def environment_with(*loaders: BaseLoader) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("trustsql.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=FileSystemBytecodeCache(pattern="trustsql-pages-%s.cache"),
    )
    for name in (
        "number",
        "percent",
        "day",
        "moment",
        "cell",
        "tone",
        "details",
        "change",
        "exact",
        "metric_name",
    ):
        environment.filters[name] = getattr(formats, name)
    environment.filters |= {"counted": counted, "grouped": grouped, "p_value": p_value_text}
    environment.globals |= {
        "answer_of": answer_of,
        "comparison_figures": comparison_figures,
        "diagnosis_figures": diagnosis_figures,
        "figures": figures,
        "formats": formats,
        "grade_figures": grade_figures,
        "learned": learned,
        "now": now,
        "one_feature": one_feature,
    }
    return environment


_environment = cache(environment_with)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
