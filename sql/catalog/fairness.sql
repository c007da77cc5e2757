{% macro next_check() %}
select coalesce(max(check_id), 0) + 1 from {{ trust }}._fairness
{% endmacro %}
