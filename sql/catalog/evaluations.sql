{% macro next_evaluation() %}
select coalesce(max(evaluation_id), 0) + 1 from {{ trust }}._evaluations
{% endmacro %}

{% macro latest(run_id) %}
select * from {{ trust }}._evaluations where run_id = {{ run_id }} order by evaluation_id desc limit 1
{% endmacro %}
