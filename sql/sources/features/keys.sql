{% import "sources/values/text.sql" as text %}

{# A key that a spreadsheet wrote with thousands set off, as in 1,234, stays so in a scored table. #}
{% set separators = ",'’\u00a0\u202f" %}
{% macro as_number(column) -%}
coalesce(
    try_cast({{ text.trimmed(column | name) }} as decimal(38, 9)),
    case when regexp_matches({{ text.trimmed(column | name) }}, {{ "^[1-9]\\d{0,2}([" ~ separators ~ "]\\d{3})+$" }})
    then try_cast(
        {% for _ in separators %}replace({% endfor %}{{ text.trimmed(column | name) }}{% for each in separators %}, {{ each }}, ''){% endfor +%}
        as decimal(38, 9)
    ) end
)
{%- endmacro %}

{% macro as_plain_number(column) -%}
case when not regexp_matches({{ text.trimmed(column | name) }}, '^[+-]?0\d|^\d+[eE]\d') then {{ as_number(column) }} end
{%- endmacro %}

{% macro as_text(column) -%}
nullif({{ text.trimmed(column | name) }}, '')
{%- endmacro %}

{% macro as_uuid(column) -%}
try_cast({{ text.trimmed(column | name) }} as uuid)
{%- endmacro %}

{# NaN would sort above every number. #}
{% macro as_number_or_null(column) -%}
nullif(try_cast({{ column | name }} as double), cast('nan' as double))
{%- endmacro %}

{# Two spellings of one number, which may be two keys: 010001 and 10001. #}
{% macro twins(source, column) %}
select min(spelling), max(spelling)
from (select distinct {{ as_text(column) }} as spelling, {{ as_number(column) }} as number from {{ source }})
where number is not null
group by number
having count(distinct regexp_matches(spelling, '^0\d')) > 1 or count_if(regexp_matches(spelling, '^0\d')) > 1
limit 1
{% endmacro %}
