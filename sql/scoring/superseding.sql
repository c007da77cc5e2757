{% import "engines/fragments.sql" as engine %}
{% import "sources/run_rows.sql" as run_rows %}

{# How many distinct values of these columns a source has, an earlier run has, and both have. #}
{% macro compare(source, earlier, run_id, columns) %}
with _trust_hashed as (
    select {{ engine.row_hash(columns) }} as row_hash, 1 as in_source, 0 as in_run from {{ source }}
    union all
    select {{ engine.row_hash(columns) }}, 0, 1 from {{ earlier }} where run_id = {{ run_id }}
),

_trust_sides as (
    select max(in_source) as in_source, max(in_run) as in_run from _trust_hashed group by row_hash
)

select
    coalesce(sum(in_source), 0) as given,
    coalesce(sum(in_run), 0) as earlier,
    coalesce(sum(in_source * in_run), 0) as shared
from _trust_sides
{% endmacro %}

{% macro days(source, moment) %}
select scored_day
from (select cast({{ moment }} as date) as scored_day from {{ source }})
group by scored_day
order by scored_day
{% endmacro %}

{% macro count_days(output, run_id, moment, days) %}
select count(*) as row_count, count(case when {{ run_rows.is_on_days(moment, days) }} then 1 end) as on_days
from {{ output }}
where run_id = {{ run_id }}
{% endmacro %}

{% macro other_days(output, run_id, moment, days) -%}
(select * from {{ output }} where run_id = {{ run_id }} and not coalesce({{ run_rows.is_on_days(moment, days) }}, false))
{%- endmacro %}
