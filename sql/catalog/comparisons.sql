{% macro next_comparison() %}
select coalesce(max(comparison_id), 0) + 1 from {{ trust }}._comparisons
{% endmacro %}
