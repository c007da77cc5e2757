{# Raw columns as coded rows: see trustsql/coded_rows.py. A `bound` has a feature, a column and its type. #}
{% import "sources/values/text.sql" as text %}
{% import "engines/fragments.sql" as engine %}

{% macro code(bound) -%}
{% if bound.feature.kind == "number" %}{{ number(bound) }}{% else %}{{ category(bound) }}{% endif %}
{%- endmacro %}

{# Slow conversions stay inside a `case`, after its first `when`. Anywhere else, DuckDB would compute
   their shared parts for every row. #}

{# Text that is no number becomes infinity, which is refused along with the true ones. #}
{% macro number(bound) -%}
{% set value = bound.value %}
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
    case
        {# Joined by `or`, these two make DuckDB's planning grow with the square of the features. #}
        when {{ value }} is null then cast('nan' as double)
        when {{ text.is_marker(text.trimmed(value)) }} then cast('nan' as double)
        else coalesce(
            try_cast({% if bound.feature.is_flag %}{{ text.match_key(value) }}{% else %}{{ text.trimmed(value) }}{% endif %} as double),
            cast('inf' as double)
        )
    end
{% endif -%}
)
{%- if bound.feature.is_float32 %} as float) as double){% endif %}
{%- endmacro %}

{# The known spelling is tried first: it is nearly always the one, and costs least. #}
{% macro category(bound) -%}
{% set value, feature = bound.value, bound.feature %}
coalesce(
    {% call engine.position_in(feature.categories) %}cast({{ value }} as varchar){% endcall %},
{% if bound.exact_spelling_only %}
    case when {{ value }} is null then {{ feature.input.missing_code }} else {{ feature.input.unseen_code }} end
{% else %}
    case
        when {{ value }} is null then {{ feature.input.missing_code }}
        when {{ text.is_missing(value) }} then {{ feature.input.missing_code }}
        else coalesce(
            {% if feature.trimmed %}
            {% call engine.position_in(feature.trimmed) %}{{ text.trimmed(value) }}{% endcall %},
            {% endif %}
            {% call engine.position_in(feature.match_keys) %}{{ text.match_key(value) }}{% endcall %},
            case
                when {{ text.is_marker(text.trimmed(value), text.category_markers) }} then {{ feature.input.missing_code }}
                else {{ feature.input.unseen_code }}
            end
        )
    end
{% endif %}
)
{%- endmacro %}

{% macro columns(bounds) %}
{% for bound in bounds %}
        {{ code(bound) }} as _f{{ loop.index0 }}{% if not loop.last %},{% endif +%}
{% endfor %}
{% endmacro %}

{# One of a feature's tests of a coded value: see `Feature.refusal_tests`. #}
{% macro passes(coded, name, operand) -%}
{% if name == "equals" %}{{ coded }} = {{ operand }}
{%- elif name == "is_below" %}{{ coded }} < {{ operand }}
{%- elif name == "is_fraction" %}{{ coded }} > floor({{ coded }})
{%- else %}isnan({{ coded }}){% endif %}
{%- endmacro %}

{# Whether a coded value is missing where the model needs one. #}
{% macro is_refused_as_missing(feature, coded) -%}
{% if feature.takes_missing %}false{% else %}{{ passes(coded, *feature.missing_test) }}{% endif %}
{%- endmacro %}

{# Whether it is present, but not one that the model can score. #}
{% macro is_refused_value(feature, coded) -%}
(false{% for test in feature.refusal_tests %} or {{ passes(coded, *test) }}{% endfor %})
{%- endmacro %}

{# The message about the first feature with a value that cannot be scored, or NULL. #}
{% macro find_problem(source, bounds) %}
{% set checked = bounds | selectattr("feature.can_refuse") | list %}
select coalesce(
{% for bound in checked %}
    {% set feature = bound.feature %}
    {% set coded, raw = ("_f%d" % loop.index0) | name, ("_raw%d" % loop.index0) | name %}
    {% set subject = ("The derived feature '" if feature.derivation else "The column '") ~ bound.column ~ "'" %}
    {% if feature.kind == "number" %}
    {{ subject }} || ' must hold numbers, but has '''
        || min(case when abs({{ coded }}) = cast('inf' as double) then cast({{ raw }} as varchar) end)
        || ''' (rows without a finite number: ' || count_if(abs({{ coded }}) = cast('inf' as double))
        || '). Correct those values, or make them NULL{% if feature.derivation %}, as in x / nullif(y, 0){% endif %}.',
    {% endif %}
    {% if not feature.takes_missing %}
    {{ subject }} || ' has missing values, which the model cannot score'
        || ' (rows: ' || nullif(count_if({{ is_refused_as_missing(feature, coded) }}), 0) || '). Fill them in or'
        || ' leave those rows out in a SELECT, or register a model that has an imputer.',
    {% endif %}
    {% if feature.limit %}
    {{ subject }} || ' has '''
        || min(case when {{ is_refused_value(feature, coded) }} then cast({{ raw }} as varchar) end)
        || ''', and the model can score only ' || {{ feature.limit }}
        || ' (rows with other values: ' || count_if({{ is_refused_value(feature, coded) }})
        || '). Correct those values or leave those rows out, in a SELECT.',
    {% endif %}
{% endfor %}
    cast(null as varchar)
) as problem
{% if checked %}
from (
    select
    {% for bound in checked %}
        {{ code(bound) }} as _f{{ loop.index0 }},
        {{ bound.value }} as _raw{{ loop.index0 }}{% if not loop.last %},{% endif +%}
    {% endfor %}
    from {{ source }}
)
{% endif %}
{% endmacro %}

{% macro coded(source, bounds, limit=none) %}
select
{{ columns(bounds) }}
from {{ source }}
{% if limit is not none %}limit {{ limit }}{% endif %}
{% endmacro %}

{% macro code_of(value, bound) %}
select {{ code(bound) }} from (select {{ value }} as {{ bound.value }})
{% endmacro %}
