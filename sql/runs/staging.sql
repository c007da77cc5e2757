{% import "sources/run_rows.sql" as run_rows %}

{% macro delete_days(output, run_id, moment, days) %}
delete from {{ output }} where run_id = {{ run_id }} and {{ run_rows.is_on_days(moment, days) }}
{% endmacro %}
