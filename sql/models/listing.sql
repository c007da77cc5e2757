{% macro versions(model) %}
with latest_runs as (
    select model, version, arg_max(drift_status, run_id) as latest_drift
    from {{ trust }}.runs
    group by model, version
)
select
    model, version, is_production, task, algorithm, positive, threshold, primary_metric, baseline,
    calibration_band, latest_drift
from {{ trust }}.versions
left join latest_runs using (model, version)
{% if model is not none %}where model = {{ model }}{% endif +%}
order by model, version
{% endmacro %}
