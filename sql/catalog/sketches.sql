{# A period's sketch is stored with its drift, and stands for its other evidence too. #}
{% macro of_runs(run_ids) %}
select run_id, last_at, cast(sums -> 'sketch' as integer[]) as sketch
from {{ trust }}._evidence
where kind = 'drift' and run_id in (select unnest({{ run_ids }}))
{% endmacro %}
