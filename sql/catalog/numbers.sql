{% macro next_version(model) %}
select
    coalesce(max(version_id), 0) + 1 as version_id,
    coalesce(max(version) filter (model = {{ model }}), 0) + 1 as version
from {{ trust }}._versions
{% endmacro %}

{% macro next_run() %}
select coalesce(max(run_id), 0) + 1 from {{ trust }}._runs
{% endmacro %}

{% macro latest_run(model) %}
select max(run_id)
from {{ trust }}._runs
where model = {{ model }} and kind <> 'drift' and status = 'succeeded'
{% endmacro %}

{% macro newest_version(model) %}
select max(version) from {{ trust }}._versions where model = {{ model }}
{% endmacro %}
