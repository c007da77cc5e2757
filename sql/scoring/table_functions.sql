{% import "sources/values/coding.sql" as coding %}
{% import "sources/features/counts.sql" as counts %}

{# A table function is planned without seeing its source, so its checks run within the query. #}
{% macro checked(source, bounds, added) -%}
(
    select * from {{ source }}
    where (
        select case when problem is null then true else error(problem) end
        from (
            {{ coding.find_problem(source, bounds) }}
{% if added %}
            union all
            select 'The source has ''' || min(column_name) || ''', which trust.predict adds.'
                || ' Rename it or leave it out, in a view or a CTE.'
            from (describe select * from {{ source }})
            where lower(column_name) in {{ added }}
{% endif %}
            order by problem nulls last
            limit 1
        )
    )
)
{%- endmacro %}

{# The source with `_trust_given_weight`: its checked weight or, if it has no such column, 1. #}
{% macro weighted(source, weight) -%}
(
    select
        *,
        case
            when not exists (
                select 1 from (describe select * from {{ source }}) where lower(column_name) = lower({{ weight.column }})
            ) then 1e0
            when {{ coding.code(weight) }} >= 0 and isfinite({{ coding.code(weight) }}) then {{ coding.code(weight) }}
            else error('The weight ''' || {{ weight.column }} || ''' is missing, negative or not a finite number in some rows.')
        end as _trust_given_weight
    from (select * from {{ source }} union all by name select null as {{ weight.column | name }} where false)
)
{%- endmacro %}

{% macro psi(source, bounds, weight, job) %}
{% set rows = checked(weighted(source, weight) if weight else source, bounds, []) %}
select unnest(
    from_json(
        trustsql_compare({{ job }}, cast(to_json(_trust_counted) as varchar)),
        '[{"feature": "varchar", "psi": "double", "status": "varchar", "row_count": "bigint"}]'
    ),
    recursive := true
)
from ({{ counts.count_bins(rows, bounds, weight="_trust_given_weight" | name if weight else none) }}) as _trust_counted
{% endmacro %}
