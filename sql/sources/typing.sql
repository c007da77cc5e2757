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
{% macro unformatted(value) -%}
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
{# For speed, each number that can be read in only one way is replaced by one of three examples. #}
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
        {{ trimmed("cell" | name) }} as trimmed_cell,
        case when not {{ text.is_marker("trimmed_cell" | name) }} then trimmed_cell end as value
    from kinds
),
read as (
    select
        *,
        {{ unformatted("value" | name) }} as number,
{% for mark, pattern in spellings.items() %}
        regexp_full_match(number, {{ pattern }}) as {{ ("fits_" ~ mark) | name }},
{% endfor %}
    from valued
)
select
    position,
    count(trimmed_cell) as filled,
    count(value) as present,
    max(value) as example,
    bool_or(lower(trimmed_cell) = 'none') as has_none,
    bool_and(lower(value) in ('true', 'false')) as is_boolean,
    bool_and(fits_point) as point,
    bool_and(fits_comma) as comma,
    count(*) filter ((fits_point or fits_comma) and regexp_matches(value, {{ ",|^\\(|-$|−|" ~ unit }})) as formatted,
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

{% macro has_collisions(cells, at) %}
select count(distinct trim(cell)) > count(distinct number)
from (select distinct c{{ at }} as cell, try_cast(c{{ at }} as double) as number from {{ cells }})
where isfinite(number)
{% endmacro %}

{% macro number(cell, column) -%}
{% if column.decimal is none %}{{ cell }}
{%- else -%}
replace(regexp_replace(
    {{ unformatted(trimmed(cell)) }},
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

{# A number as it is written, except that a decimal comma counts as a point. #}
{% macro written(column) -%}
{% set cell = ("c%d" % column.position) | name %}
nullif({{ number(cell, column) if column.decimal == "comma" else trimmed(cell) }}, '')
{%- endmacro %}

{# Whether an integer or a double would show any number otherwise than it is written. #}
{% macro would_change(cells, column) %}
{% set is_whole = column.kind == "whole" %}
{% set plain = "0|-?[1-9]\\d*" if is_whole else "-?(0|[1-9]\\d*)(\\.0|\\.\\d*[1-9])?([eE][-+]\\d+)?" %}
{% set longest = 20 if is_whole else 16 %}
select count(*) > 0
from (
    select {{ written(column) }} as text
    from {{ cells }}
    where not (strlen(c{{ column.position }}) <= {{ longest }} and regexp_full_match(c{{ column.position }}, {{ plain }}))
)
where not (strlen(text) <= {{ longest }} and regexp_full_match(text, {{ plain }}))
    and text is distinct from cast(try_cast(text as double) as varchar)
{% endmacro %}

{# The number of decimals, if every number has the same and fits a DECIMAL. #}
{% macro common_scale(cells, column) %}
select case
    when bool_and(strlen(text) <= 19 and regexp_full_match(text, '-?(0|[1-9]\d*)\.\d+')) and min(scale) = max(scale)
    then min(scale)
end
from (select {{ written(column) }} as text, strlen(split_part(text, '.', 2)) as scale from {{ cells }})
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
