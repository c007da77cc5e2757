{% import "engines/tables.sql" as tables %}
{% import "models/training/split.sql" as split %}

{% macro digest(columns) -%}
md5(cast(row({{ tables.names(columns) }}) as varchar))
{%- endmacro %}

{# The order has two underscores, so that it survives the split into training rows and holdout. #}
{% macro in_order(source) %}
select *, row_number() over () as __trust_order from {{ source }}
{% endmacro %}

{% macro labelled(source, target) %}
select * from {{ source }} where {{ split.has_label(target) }}
{% endmacro %}

{% macro sample(source, columns, limit) %}
select * from {{ source }} order by {{ digest(columns) }}, __trust_order limit {{ limit }}
{% endmacro %}

{% macro case_digest(keys, values) -%}
{% if keys %}
case
    when true{% for key in keys %} and {{ key | name }} is null{% endfor %} then {{ split.digest(values) }}
    else {{ split.digest(keys) }}
end
{% else %}{{ split.digest(values) }}{% endif %}
{%- endmacro %}

{% macro unshared(source, identity, holdout, held_identity) %}
select * from {{ source }} where {{ identity }} not in (select {{ held_identity }} from {{ holdout }})
{% endmacro %}

{#
_trust_row       a stable id: a hash of the keys, or else of the values, and of the copy's number
_trust_position  from 0, in the order of the ids, which is the order that models are fitted in
_trust_order     the place in the source, for `unique` checks alone
_trust_stratum   controls are matched within it
#}
{% macro identified(source, columns, keys, strata) %}
with hashed as (
    select *, {{ digest(columns) }} as _trust_values, {{ digest(keys or columns) }} as _trust_case
    from {{ source }}
),
named as (
    select
        *,
        substr(md5(_trust_case || row_number() over (
            partition by _trust_case order by _trust_values, __trust_order
        )), 1, 16) as _trust_row
    from hashed
)
select
    {{ tables.names(columns) }},
    _trust_row,
    row_number() over (order by _trust_row) - 1 as _trust_position,
    __trust_order as _trust_order,
    {% if strata %}dense_rank() over (order by {{ tables.names(strata) }}){% else %}1{% endif %} as _trust_stratum
from named
order by _trust_position
{% endmacro %}

{# The rows in the order of a hash, with their cases numbered from 0. Rows with equal keys are one
   case, and a row with no key is a case of its own. #}
{% macro numbered_cases(source, columns, keys) %}
with hashed as (
    select *, {{ digest(columns) }} as _trust_hash from {{ source }}
),
keyed as (
    select
        *,
        case
            when true{% for key in keys %} and {{ key | name }} is null{% endfor +%}
                then _trust_hash || row_number() over (partition by _trust_hash)
            else {{ digest(keys or columns) }}
        end as _trust_case
    from hashed
)
select {{ tables.names(columns) }}, dense_rank() over (order by _trust_case) - 1 as _trust_case_number
from keyed
order by _trust_case_number, _trust_hash
{% endmacro %}
