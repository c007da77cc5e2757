{% macro next_evaluation() %}
select coalesce(max(evaluation_id), 0) + 1 from {{ trust }}._evaluations
{% endmacro %}

{% macro latest(run_id) %}
select * from {{ trust }}._evaluations where run_id = {{ run_id }} order by evaluation_id desc limit 1
{% endmacro %}

{% macro last_graded_by(run) %}
select grade_cuts, grade_column
from {{ trust }}._evaluations
inner join {{ trust }}._runs using (run_id)
where model = {{ run.model }} and version = {{ run.version }}
order by run_id = {{ run.run_id }} desc, evaluation_id desc
limit 1
{% endmacro %}
