{% import "values/text.sql" as text %}

{# For each column: which ways of reading it fit every value. No way takes a leading zero. #}
{% macro survey(cells, width) %}
{% set patterns = {
    "whole": "-?(0|[1-9]\\d{0,17})",
    "point": "(?i)-?((0|[1-9]\\d*)(\\.\\d*)?|\\.\\d+|inf|infinity)(e[+-]?\\d+)?",
    "comma": "[+-]?(0|[1-9]\\d*|[1-9]\\d{0,2}([. \\x{a0}\\x{202f}]\\d{3})+)(,\\d+)?([eE][+-]?\\d+)?",
    "grouped": "-?(0|[1-9]\\d{0,2}(,\\d{3})*)(\\.\\d+)?",
    "long": "\\d+",
    "truth": "(?i)true|false",
} %}
{% for at in range(width) %}
select
    {{ at }} as position,
    count(cell) as filled,
    count(value) as valued,
    count(try_cast(value as double)) > count(distinct try_cast(value as double)) as has_twins,
    min(value) filter (contains(value, ',')) as with_comma,
    {% for reading, pattern in patterns.items() %}
    bool_and(regexp_full_match(value, {{ pattern }})) as {{ reading | name }},
    {% endfor %}
    bool_and(length(value) = 10 and is_moment) as day,
    bool_and(is_moment) as moment
from (
    select
        cell,
        case when not {{ text.is_marker("cell" | name) }} then cell end as value,
        regexp_full_match(value, '\d{4}-\d\d-\d\d([ T][\d:.]+)?')
            and try_cast(value as timestamp) is not null as is_moment
    from (select distinct c{{ at }} as cell from {{ cells }})
)
{% if not loop.last %}union all{% endif +%}
{% endfor %}
{% endmacro %}

{% macro typed(cells, columns) %}
select
{% for column in columns %}
    {% set cell = ("c%d" % column.position) | name %}
    {% if column.reading == "whole" %}try_cast({{ cell }} as bigint)
    {%- elif column.reading == "point" %}nullif(try_cast({{ cell }} as double), cast('nan' as double))
    {%- elif column.reading == "comma" %}try_cast(replace(regexp_replace({{ cell }}, '[^\d,eE+-]', '', 'g'), ',', '.') as double)
    {%- elif column.reading == "grouped" %}try_cast(replace({{ cell }}, ',', '') as double)
    {%- elif column.reading == "truth" %}try_cast({{ cell }} as boolean)
    {%- elif column.reading == "day" %}try_cast({{ cell }} as date)
    {%- elif column.reading == "moment" %}try_cast({{ cell }} as timestamp)
    {%- else %}{{ cell }}
    {%- endif %} as {{ column.name | name }},
{% endfor %}
from {{ cells }}
{% endmacro %}

{% macro last_row(cells) %}
select * from {{ cells }} where rowid = (select max(rowid) from {{ cells }})
{% endmacro %}
