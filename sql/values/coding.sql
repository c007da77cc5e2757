{# Raw columns as coded rows: see udfs/inputs.py. A `bound` has a feature, a column and its type. #}
{% import "values/text.sql" as text %}
{% import "engines/fragments.sql" as engine %}

{% macro code(bound) -%}
{% if bound.feature.kind == "number" %}{{ number(bound) }}{% else %}{{ category(bound) }}{% endif %}
{%- endmacro %}

{# Text that is no number becomes infinity, which `problem` refuses along with the true ones. #}
{% macro number(bound) -%}
{% set value = bound.column | name %}
{% if bound.feature.is_float32 %}cast(cast({% endif %}
coalesce(
{%- if bound.is_exact_number -%}
    cast({{ value }} as double), cast('nan' as double)
{%- else +%}
    {# Through text, FLOAT 0.35 is DOUBLE 0.35. #}
    case
        when typeof({{ value }}) = 'FLOAT' then try_cast(cast({{ value }} as varchar) as double)
        else try_cast({{ value }} as double)
    end,
    try_cast({{ text.trimmed(value) }} as double),
    {% if bound.feature.is_flag %}
    try_cast({{ text.match_key(value) }} as double),
    {% endif %}
    case
        when not {{ text.is_marker(text.trimmed(value)) }} then cast('inf' as double)
        else cast('nan' as double)
    end
{% endif -%}
)
{%- if bound.feature.is_float32 %} as float) as double){% endif %}
{%- endmacro %}

{# The known spelling is tried first: it is nearly always the one, and costs least. #}
{% macro category(bound) -%}
{% set value, feature = bound.column | name, bound.feature %}
cast(coalesce(
    {% call engine.position_in(feature.categories) %}cast({{ value }} as varchar){% endcall %},
    {% call engine.position_in(feature.match_keys) %}{{ text.match_key(value) }}{% endcall %},
    case
        when {{ text.match_key(value) }} is null then {{ feature.input.missing_code }}
        else {{ feature.input.unseen_code }}
    end
) as double)
{%- endmacro %}

{% macro columns(bounds) %}
{% for bound in bounds %}
        {{ code(bound) }} as _f{{ loop.index0 }}{% if not loop.last %},{% endif +%}
{% endfor %}
{% endmacro %}

{# The numbers as they came, for `problem` to quote. Goes after `columns`. #}
{% macro raw_numbers(bounds) %}
{% for bound in bounds %}
    {% if bound.feature.kind == "number" %}
        , {{ bound.column | name }} as _raw{{ loop.index0 }}
    {% endif %}
{% endfor %}
{% endmacro %}

{# An aggregate: the message about the first column that has something other than numbers. #}
{% macro problem(bounds) -%}
coalesce(
{% for bound in bounds %}
    {% if bound.feature.kind == "number" %}
    'The column ''' || {{ bound.column }} || ''' must hold numbers, but has '''
        || min(case when abs(_f{{ loop.index0 }}) = cast('inf' as double) then cast(_raw{{ loop.index0 }} as varchar) end)
        || ''' (rows without a finite number: '
        || count_if(abs(_f{{ loop.index0 }}) = cast('inf' as double))
        || '). Correct those values, or make them NULL.',
    {% endif %}
{% endfor %}
    cast(null as varchar)
)
{%- endmacro %}

{% macro find_problem(source, bounds) %}
select {{ problem(bounds) }} as problem
from (select {{ columns(bounds) }} {{ raw_numbers(bounds) }} from {{ source }})
{% endmacro %}

{% macro coded(source, bounds, limit=none) %}
select
{{ columns(bounds) }}
from {{ source }}
{% if limit is not none %}limit {{ limit }}{% endif %}
{% endmacro %}

{% macro code_of(value, bound) %}
select {{ code(bound) }} from (select {{ value }} as {{ bound.column | name }})
{% endmacro %}
