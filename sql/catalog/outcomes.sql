{% macro measure_again(model) %}
delete from {{ trust }}._sweeps
where outcome = 'measured' and run_id in (select run_id from {{ trust }}._runs where model = {{ model }})
{% endmacro %}
