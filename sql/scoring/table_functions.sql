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

{% macro psi(source, bounds, job) %}
select unnest(
    from_json(
        trustsql_compare({{ job }}, cast(to_json(_trust_counted) as varchar)),
        '[{"feature": "varchar", "psi": "double", "status": "varchar", "row_count": "bigint"}]'
    ),
    recursive := true
)
from ({{ counts.count_bins(checked(source, bounds, []), bounds) }}) as _trust_counted
{% endmacro %}
