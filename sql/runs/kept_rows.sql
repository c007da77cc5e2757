{% macro first_row(table, run_id) -%}
(select 1 as found from {{ table }} where cast(run_id as varchar) = cast({{ run_id }} as varchar) limit 1)
{%- endmacro %}

{% macro with_run_id(rows, run_id) %}
select *, cast({{ run_id }} as bigint) as run_id from {{ rows }}
{% endmacro %}
