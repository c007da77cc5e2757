{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}

{# The same as `match_key`, and four times as fast for plain words, which need only lower case. #}
{% macro quick_match_key(value) -%}
{% set written %}cast({{ value }} as varchar){% endset -%}
case
    when not regexp_matches({{ written }}, '^[^A-Za-z]|[^ -~]| $')
        and lower({{ written }}) not in ('', 'nan', 'yes', 'true', 'no', 'false')
    then lower({{ written }})
    else {{ text.match_key(value) }}
end
{%- endmacro %}

{# `columns` maps each name to whether its type is numeric, which needs less tidying. #}
{% macro digest(columns) -%}
md5(concat_ws(chr(31)
{%- for column, is_number in columns.items() %}, coalesce(
    {%- if is_number %}case
        when {{ column | name }} % 1 <> 0 then cast({{ column | name }} as varchar)
        else regexp_replace(cast({{ column | name }} as varchar), '\.0+$', '')
    end
    {%- else %}{{ quick_match_key(column | name) }}{% endif %}, '')
{%- endfor %}))
{%- endmacro %}

{% macro has_label(target) -%}
{% if target.feature.kind == "number" %}not isnan({{ coding.code(target) }})
{%- else %}{{ text.match_key(target.column | name) }} is not null{% endif %}
{%- endmacro %}

{# The rows that have a label, each with a hash of its values and one of its keys. #}
{% macro hashed(source, target, values, keys, moment) %}
with labelled as (
    select
        *,
        {{ digest(values) }} as _trust_values,
        {# Puts rows in a fixed order where they differ only in spelling. #}
        md5(concat_ws(chr(31), ''{% for column, is_number in values.items() if not is_number %}, cast({{ column | name }} as varchar){% endfor %})) as _trust_spelling,
        cast({{ moment }} as double) as _trust_time
    from {{ source }}
    where {{ has_label(target) }}
)
select
    *,
{% if keys %}
    case
        when true{% for key in keys %} and {{ key | name }} is null{% endfor %} then _trust_values
        else {{ digest(keys) }}
    end
{% else %}
    _trust_values
{% endif %}
    as _trust_group
from labelled
{% endmacro %}

{% macro overview(hashed) %}
select
    count(*) as row_count,
    count(distinct _trust_group) as groups,
    count(*) - count(_trust_time) as undated
from {{ hashed }}
{% endmacro %}

{% macro number_copies(hashed, target) %}
select
    * exclude (_trust_group, _trust_values),
    md5(_trust_group || _trust_copy) as _trust_group,
    md5(_trust_values || _trust_copy) as _trust_values
from (
    select
        *,
        {{ text.match_key(target.column | name) }} || chr(31)
            || row_number() over (partition by _trust_group, {{ target.column | name }} order by _trust_spelling) as _trust_copy
    from {{ hashed }}
)
{% endmacro %}

{# Whether a row is in the holdout. #}
{% macro by_hash(below) -%}
_trust_group < {{ below }}
{%- endmacro %}

{% macro by_time(hashed, fitted_share) -%}
_trust_time > (
    select least(
        percentile_disc({{ fitted_share }}) within group (order by _trust_time),
        max(_trust_time) filter (_trust_time < (select max(_trust_time) from {{ hashed }}))
    )
    from {{ hashed }}
)
{%- endmacro %}

{% macro shared_with(other) -%}
_trust_group in (select _trust_group from {{ other }})
{%- endmacro %}

{% macro count_where(hashed, condition) %}
select count(*) from {{ hashed }} where {{ condition }}
{% endmacro %}

{# In an order that is random, and the same whatever the order of the source. #}
{% macro part(hashed, condition, wanted, target, limit=none) %}
select * from {{ hashed }}
where coalesce({{ condition }}, false) = {{ wanted }}
order by reverse(_trust_values), {{ target.column | name }}, _trust_spelling
{% if limit is not none %}limit {{ limit }}{% endif %}
{% endmacro %}

{% macro source_columns(table) %}
select columns(lambda title: not starts_with(title, '_trust_')) from {{ table }}
{% endmacro %}

{# For the search: a number that a key's rows share, and each row's place in time. #}
{% macro placement(table) %}
select
    cast('0x' || substr(_trust_group, 9, 7) as integer) as group_id,
    coalesce(_trust_time, 0) as row_time
from {{ table }}
{% endmacro %}

{% macro seconds(moment) -%}
epoch({{ moment }})
{%- endmacro %}
