{% import "sources/values/text.sql" as text %}
{% import "sources/features/times.sql" as times %}

{% set unit = "[$€£¥₹%]" %}
{% set gap = "[ \\x{a0}\\x{202f}]?" %}
{% set octet = "(1?\\d?\\d|2[0-4]\\d|25[0-5])" %}
{# No spelling of a number takes a leading zero. #}
{% set whole = "0|[1-9]\\d*|[1-9]\\d{0,2}(['’\\x{a0}\\x{202f}]\\d{3})+" %}
{% set spellings = {
    "point": "(?i)[+-]?((" ~ whole ~ "|[1-9]\\d{0,2}(,\\d\\d\\d?)*,\\d{3})(\\.\\d*)?|[1-9]\\d{0,2}( \\d{3})+\\.\\d+|\\.\\d+|inf|infinity)(e[+-]?\\d+)?",
    "comma": "(?i)[+-]?(" ~ whole ~ "|[1-9]\\d{0,2}([. ]\\d{3})+)(,\\d+)?(e[+-]?\\d+)?",
} %}

{# Trimming is slow, and few cells need it. Fixed-width exports pad with NULs. #}
{% macro trimmed(cell) -%}
case
    when regexp_full_match({{ cell }}, '[!-~](.*[!-~])?') then {{ cell }}
    else nullif({{ text.trimmed(("replace(%s, chr(0), '')" | safe) % cell) }}, '')
end
{%- endmacro %}

{# Without its unit, in ASCII, and with a minus in front in place of brackets or one behind. #}
{% macro undressed(value) -%}
regexp_replace(
    regexp_replace(
        translate({{ value }}, '−–－．，０１２３４５６７８９', '---.,0123456789'),
        {{ "^([-+(]?)" ~ unit ~ gap ~ "|" ~ gap ~ unit ~ "([)-]?)$" }}, '\1\2'
    ),
    '^\((.*)\)$|^(\d.*)-$', '-\1\2'
)
{%- endmacro %}

{# For each column: which ways of reading it fit every value, and what else its values show. #}
{% macro survey(cells, positions, limit) %}
with cells as (
{% for at in positions %}
    select {{ at }} as position, c{{ at }} as cell from {{ cells }}{% if limit %} where rowid < (select min(rowid) from {{ cells }}) + {{ limit }}{% endif +%}
    {% if not loop.last %}union all{% endif +%}
{% endfor %}
),
{# Most numbers can be read in only one way, so three of them stand for all. #}
kinds as (
    select distinct
        position,
        case
            when regexp_full_match(cell, '-?((0|[1-9]\d{0,12})\.(\d|\d[1-9]|\d{3,}[1-9])|(0|[1-9]\d{3,11})\.\d\d[1-9])') then '0.5'
            when regexp_full_match(cell, '0|[1-9]\d{0,12}') then '1'
            when regexp_full_match(cell, '[1-9]\d{13,17}') then '10000000000000'
            else cell
        end as cell
    from cells
),
valued as (
    select
        position,
        cell,
        {{ trimmed("cell" | name) }} as filling,
        case when not {{ text.is_marker("filling" | name) }} then filling end as value
    from kinds
),
read as (
    select
        *,
        {{ undressed("value" | name) }} as number,
{% for mark, pattern in spellings.items() %}
        regexp_full_match(number, {{ pattern }}) as {{ ("fits_" ~ mark) | name }},
{% endfor %}
    from valued
)
select
    position,
    count(filling) as filled,
    count(value) as valued,
    max(value) as example,
    bool_or(lower(filling) = 'none') as has_none,
    bool_and(lower(value) in ('true', 'false')) as truth,
    bool_and(fits_point) as point,
    bool_and(fits_comma) as comma,
    count(*) filter ((fits_point or fits_comma) and regexp_matches(value, {{ ",|^\\(|-$|−|" ~ unit }})) as dressed,
    min(value) filter (not (fits_point or fits_comma)) as no_number,
    bool_and(regexp_full_match(cell, ' *[-+]?[\w.]+([-+]\d+)? *')) filter (value is not null) as is_bare,
    min(value) filter (contains(number, '.')) as with_point,
    min(value) filter (contains(number, ',')) as with_comma,
    min(value) filter (regexp_matches(value, {{ unit }})) as with_unit,
    list(distinct regexp_extract(value, {{ unit }})) filter (regexp_matches(value, {{ unit }})) as units,
    bool_or(starts_with(number, '+')) as has_plus,
    bool_or(starts_with(number, '-')) as has_minus,
    bool_or(regexp_matches(number, '(?i)e|inf')) as is_scientific,
    bool_or(regexp_full_match(number, '\d+[eE]\d+')) as could_be_hex,
    bool_and(regexp_full_match(number, {{ octet ~ "(\\." ~ octet ~ "){3}" }})) as is_address,
    bool_or(regexp_matches(number, '\.\d+0$|^-?\d{14}')) as may_merge,
    max(length(regexp_replace(number, '\D', '', 'g'))) as digits
from read
group by position
{% endmacro %}

{% macro has_twins(cells, at) %}
select count(distinct trim(cell)) > count(distinct number)
from (select distinct c{{ at }} as cell, try_cast(c{{ at }} as double) as number from {{ cells }})
where isfinite(number)
{% endmacro %}

{% macro number(cell, column) -%}
{% if column.decimal is none %}{{ cell }}
{%- else -%}
replace(regexp_replace(
    {{ undressed(trimmed(cell)) }},
    {{ "[" ~ ("." if column.decimal == "comma" else ",") ~ "'’\\pZ]" }}, '', 'g'
), ',', '.')
{# Dividing by 100 would be off in the last digit. #}
{%- if column.is_percent %} || case when contains({{ cell }}, '%') then 'e-2' else '' end{% endif %}
{%- endif %}
{%- endmacro %}

{# Whether whole numbers are few enough to be classes, and lack the 0 that would mean "none". #}
{% macro are_classes(cells, column) %}
select count(distinct number) <= 200 and count_if(number = 0) = 0
from (select try_cast({{ number(("c%d" % column.position) | name, column) }} as bigint) as number from {{ cells }})
{% endmacro %}

{# Whether an integer or a double shows each number as it is written. If not, a decimal does, when
   all of them have the same `scale`. A decimal comma counts as a point. #}
{% macro written_forms(cells, column) %}
{% set cell = ("c%d" % column.position) | name %}
with written as (
    select nullif({{ number(cell, column) if column.decimal == "comma" else trimmed(cell) }}, '') as text
    from {{ cells }}
)
select
    bool_and(case
{% if column.kind == "whole" %}
        when true then regexp_full_match(text, '0|-?[1-9]\d*')
{% else %}
        when strlen(text) <= 16 and regexp_full_match(text, '-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?([eE][-+]\d+)?') then true
        else cast(try_cast(text as double) as varchar) is not distinct from text
{% endif %}
    end) as is_shortest,
    case
        when bool_and(strlen(text) <= 19 and regexp_full_match(text, '-?(0|[1-9]\d*)\.\d+'))
            and min(strlen(split_part(text, '.', 2))) = max(strlen(split_part(text, '.', 2)))
        then min(strlen(split_part(text, '.', 2)))
    end as scale
from written
where text is not null
{% endmacro %}

{% macro typed(cells, columns) %}
select
{% for column in columns %}
    {% set cell = ("c%d" % column.position) | name %}
    {% if column.kind == "whole" %}try_cast({{ number(cell, column) }} as bigint)
    {%- elif column.kind == "fixed" %}try_cast({{ number(cell, column) }} as decimal(18, {{ column.scale }}))
    {%- elif column.kind == "fraction" %}nullif(try_cast({{ number(cell, column) }} as double), cast('nan' as double))
    {%- elif column.kind == "boolean" %}try_cast({{ trimmed(cell) }} as boolean)
    {%- elif column.kind == "day" %}cast({{ moment(column) }} as date)
    {%- elif column.kind == "moment" %}{{ moment(column) }}
    {%- else %}{{ trimmed(cell) }}
    {%- endif %} as {{ column.name | name }},
{% endfor %}
from {{ cells }}
{% endmacro %}

{% macro moment(column) -%}
{% if column.spelling %}{{ times.parsed("c%d" % column.position, column.spelling) }}
{%- else %}coalesce(
    case when strlen(c{{ column.position }}) in (10, 19) then try_cast(c{{ column.position }} as timestamp) end,
    {{ times.parsed("c%d" % column.position, none) }}
){% endif %}
{%- endmacro %}
