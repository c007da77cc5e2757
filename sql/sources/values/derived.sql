{# A derived feature's value. Each column that it reads is first given the type that it had when
   the version was made, so that a table, a file and a row of text all give the same result. #}
{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "sources/features/times.sql" as times %}

{% set zoned = "TIMESTAMP WITH TIME ZONE" %}

{# `bound` is a column of the source, and `wanted` is the type to read it as. #}
{% macro typed(bound, wanted) -%}
{% set value = bound.value %}
(
{%- if wanted in ("BIGINT", "INTEGER") and bound.is_whole_number -%}
    cast({{ value }} as {{ wanted | safe }})
{%- elif wanted == bound.sql_type and wanted != "DOUBLE" -%}
    {{ value }}
{%- elif wanted == "BIGINT" -%}
    {# Through a double, a long number would lose its last digits. #}
    coalesce(try_cast({{ value }} as bigint), {{ from_double(bound, wanted) }})
{%- elif wanted in ("INTEGER", "DOUBLE") or (wanted.startswith("DECIMAL") and wanted.endswith(")")) -%}
    {{ from_double(bound, wanted) }}
{%- elif wanted == "BOOLEAN" -%}
    case {{ text.match_key(value) }} when '1' then true when '0' then false end
{%- elif wanted in ("DATE", "TIMESTAMP") -%}
    cast({{ moment(bound) }} as {{ wanted | safe }})
{%- elif wanted == "VARCHAR" and bound.sql_type in ("", zoned) -%}
    case when typeof({{ value }}) = {{ zoned }} then cast({{ moment(bound) }} as varchar) else cast({{ value }} as varchar) end
{%- else -%}
    cast({{ value }} as {{ wanted | safe }})
{%- endif -%}
)
{%- endmacro %}

{% macro from_double(bound, wanted) -%}
cast(nullif({{ coding.number(bound) }}, cast('nan' as double)) as {{ wanted | safe }})
{%- endmacro %}

{# A timestamp, in UTC if the value has a zone. #}
{% macro moment(bound) -%}
{% if bound.sql_type == "DATE" or bound.sql_type.startswith("TIMESTAMP") %}
{{ times.typed(bound.column, bound.sql_type == zoned) }}
{% elif bound.sql_type %}
{{ times.parsed(bound.column, none) }}
{% else %}
case
    when typeof({{ bound.value }}) in ('DATE', 'TIMESTAMP') then try_cast({{ bound.value }} as timestamp)
    else {{ times.parsed(bound.column, none) }}
end
{% endif %}
{%- endmacro %}

{# Whether a column's value cannot be read in the type `wanted`. Blank if it always can. #}
{% macro is_unread(bound, wanted) %}
{% set value = bound.value %}
    {% if wanted in ("BIGINT", "INTEGER", "DOUBLE") and not bound.is_whole_number %}
        {% set number = coding.number(bound) %}
        abs({{ number }}) = cast('inf' as double){% if wanted != "DOUBLE" %} or {{ number }} > floor({{ number }}){% endif +%}
    {% elif wanted.startswith("DECIMAL") and wanted.endswith(")") and wanted != bound.sql_type %}
        {% set number = from_double(bound, "DOUBLE") %}
        coalesce(abs(cast(try_cast({{ number }} as {{ wanted | safe }}) as double) - {{ number }}) > 1e-15 * abs({{ number }}), {{ number }} is not null)
    {% elif wanted in ("BOOLEAN", "DATE", "TIMESTAMP") and wanted != bound.sql_type %}
        {{ typed(bound, wanted) }} is null and not {{ text.is_marker(text.trimmed(value), text.markers + ["nat"]) }}
    {% endif %}
{% endmacro %}

{# Branches of a `case` that stop the query at a value which cannot be read as `input` asks. #}
{% macro refusals(feature, input, bound) %}
{% set value, wanted = bound.value, input.sql_type %}
{% set subject = "The derived feature '" ~ feature.name ~ "' reads the column '" ~ bound.column ~ "'" %}
{% set unread = is_unread(bound, wanted) %}
{% if unread.strip() %}
    {% set kinds = {"BIGINT": "whole numbers", "INTEGER": "whole numbers", "DOUBLE": "finite numbers", "BOOLEAN": "true or false", "DATE": "dates such as 2025-01-31", "TIMESTAMP": "times such as 2025-01-31 14:30:00"} %}
    when {{ unread }} then error(
        {{ subject ~ " as " ~ kinds.get(wanted, wanted) ~ ", but it has '" }}
        || cast({{ value }} as varchar) || '''. Correct or convert those values in a SELECT, or make them NULL.'
    )
{% endif %}
{% if not input.takes_missing %}
    when {{ typed(bound, wanted) }} is null then error(
        {{ subject ~ ", which has missing values. There it differs from the Python that it stands in for." }}
        || ' Fill them in or leave those rows out in a SELECT, or register an expression that treats NULL as the pipeline does.'
    )
{% endif %}
{% endmacro %}

{# `computed` is the feature's expression, over its typed columns. #}
{% macro value(bound, computed) -%}
{% set derivation = bound.feature.derivation %}
{% set result %}
    {% if derivation.sql_type in ("DOUBLE", "FLOAT") and derivation.is_infinity_missing %}
        case when isfinite({{ computed }}) then {{ computed }} end
    {% else %}
        {{ computed }}
    {% endif %}
{% endset %}
{% set checks %}
    {% for input in derivation.inputs %}{{ refusals(bound.feature, input, bound.inputs[loop.index0]) }}{% endfor %}
{% endset %}
({% if checks.strip() %}case {{ checks }} else {{ result }} end{% else %}{{ result }}{% endif %})
{%- endmacro %}

{# The source's columns, each under the name that `columns` maps it to, and then the features. #}
{% macro beside(source, columns, bounds) %}
select
{% for column, alias in columns.items() %}
    {{ column | name }} as {{ alias | name }},
{% endfor %}
{% for bound in bounds %}
    {{ bound.value }} as {{ bound.feature.name | name }},
{% endfor %}
from {{ source }}
{% endmacro %}

{# `bounds` are columns that derived features read, by name. #}
{% macro as_text(source, bounds) %}
select {% for alias, bound in bounds.items() %}{{ typed(bound, "VARCHAR") }} as {{ alias | name }}, {% endfor +%}
from {{ source }}
{% endmacro %}

{# `columns` maps each of the source's to its new name. #}
{% macro first_rows(source, columns, limit) %}
select {% for column, alias in columns.items() %}{{ column | name }} as {{ alias | name }}, {% endfor +%}
from {{ source }}
limit {{ limit }}
{% endmacro %}

{# `types` has the type to read each column as. #}
{% macro computed(expression, types, source) %}
select {{ expression }}
from (
    select {% for column, type in types.items() %}cast({{ column | name }} as {{ type | safe }}) as {{ column | name }}, {% endfor +%}
    from {{ source }}
)
{% endmacro %}
