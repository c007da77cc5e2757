{% macro without_reasons(rows, label) %}
select count(*) as row_count, count(*) - count(reason_1) as unexplained_rows
from {{ rows }}
where cast(prediction as varchar) = {{ label }}
{% endmacro %}
