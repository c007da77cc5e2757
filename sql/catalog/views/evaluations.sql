create or replace view {{ trust }}.outcome_sources as select model, definition from _outcome_sources;

{# No view reads another, because an export of the database may list them in any order. #}
{% set evaluated_runs %}
(select
    evaluation_id, run_id, model, version, fitted_rows, measured_at, row_count as run_rows,
    period_unit, time_column, segment_column,
    evaluation_id = max(evaluation_id) over (partition by run_id) as is_latest
from _evaluations
inner join _runs using (run_id))
{% endset %}

{% set history %}
select
    run_id, model, version, metric, value, baseline, decay, matched_rows, scored_rows, fitted_rows,
    status, measured_at, evaluation_id, is_latest, value_low, value_high
from _evaluation_metrics
inner join {{ evaluated_runs }} using (evaluation_id)
where is_whole
{% endset %}

create or replace view {{ trust }}.evaluation_history as {{ history }};

create or replace view {{ trust }}.evaluations as
select * exclude (is_latest) from ({{ history }}) where is_latest;

{# Slices stay in view until the run is evaluated again by the same period and segment. #}
create or replace view {{ trust }}.evaluation_slices as
select
    run_id, model, version, period, segment, metric, value, baseline, decay, matched_rows,
    scored_rows, status, measured_at, evaluation_id, period_unit, time_column, segment_column,
    value_low, value_high
from _evaluation_metrics
inner join {{ evaluated_runs }} using (evaluation_id)
where not is_whole
qualify evaluation_id = max(evaluation_id) over (partition by run_id, period_unit, time_column, segment_column);

create or replace view {{ trust }}.confusion as
select run_id, model, version, actual, predicted, row_count, measured_at, weight
from _confusion
inner join {{ evaluated_runs }} using (evaluation_id)
where is_whole and is_latest;

create or replace view {{ trust }}.confusion_slices as
select run_id, model, version, period, segment, actual, predicted, row_count, measured_at, weight,
    period_unit, time_column, segment_column
from _confusion
inner join {{ evaluated_runs }} using (evaluation_id)
where not is_whole
qualify evaluation_id = max(evaluation_id) over (partition by run_id, period_unit, time_column, segment_column);

create or replace view {{ trust }}.coverage as
select
    run_id, model, version, predicted, scored_rows, judged_rows, matched_rows,
    matched_rows / nullif(judged_rows, 0) as coverage, measured_at
from _coverage
inner join {{ evaluated_runs }} using (evaluation_id)
where is_latest;

create or replace view {{ trust }}.estimates as
select run_id, model, version, metric, estimate, run_rows as scored_rows, measured_at
from _estimates
inner join {{ evaluated_runs }} using (evaluation_id)
qualify evaluation_id = max(evaluation_id) over (partition by run_id);
