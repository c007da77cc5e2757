create table {{ trust }}._outcome_sources (model varchar not null, definition json not null);

create table {{ trust }}._evaluations (
    evaluation_id bigint not null,
    run_id bigint not null,
    status varchar not null,
    scored_rows bigint not null,
    matched_rows bigint not null,
    fitted_rows bigint not null,  -- left out, because the version was fitted on them
    awaited_rows bigint not null,  -- could still get an outcome
    definition json,
    measured_at timestamp not null
);

{# The whole run has no period and no segment. #}
create table {{ trust }}._evaluation_metrics (
    evaluation_id bigint not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    metric varchar not null,
    value double,
    baseline double,
    decay double,
    status varchar not null,
    matched_rows bigint not null,
    scored_rows bigint not null
);

create table {{ trust }}._confusion (
    evaluation_id bigint not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    actual varchar not null,
    predicted varchar not null,
    row_count bigint not null
);

create table {{ trust }}._coverage (
    evaluation_id bigint not null,
    predicted varchar not null,
    scored_rows bigint not null,
    judged_rows bigint not null,
    matched_rows bigint not null
);

create table {{ trust }}._estimates (evaluation_id bigint not null, metric varchar not null, estimate double);

create view {{ trust }}.outcome_sources as select model, definition from _outcome_sources;

{# No view reads another, because an export of the database may list them in any order. #}
{% set evaluated_runs %}
(select
    evaluation_id, run_id, model, version, fitted_rows, measured_at, row_count as run_rows,
    evaluation_id = max(evaluation_id) over (partition by run_id) as is_latest
from _evaluations
inner join _runs using (run_id))
{% endset %}

{% set history %}
select
    run_id, model, version, metric, value, baseline, decay, matched_rows, scored_rows, fitted_rows,
    status, measured_at, evaluation_id, is_latest
from _evaluation_metrics
inner join {{ evaluated_runs }} using (evaluation_id)
where is_whole
{% endset %}

create view {{ trust }}.evaluation_history as {{ history }};

create view {{ trust }}.evaluations as
select * exclude (is_latest) from ({{ history }}) where is_latest;

{# A later evaluation that is not sliced, such as a sweep's, leaves the slices in view. #}
create view {{ trust }}.evaluation_slices as
select
    run_id, model, version, period, segment, metric, value, baseline, decay, matched_rows,
    scored_rows, status, measured_at, evaluation_id
from _evaluation_metrics
inner join {{ evaluated_runs }} using (evaluation_id)
where not is_whole
qualify evaluation_id = max(evaluation_id) over (partition by run_id);

create view {{ trust }}.confusion as
select run_id, model, version, actual, predicted, row_count, measured_at
from _confusion
inner join {{ evaluated_runs }} using (evaluation_id)
where is_whole and is_latest;

create view {{ trust }}.confusion_slices as
select run_id, model, version, period, segment, actual, predicted, row_count, measured_at
from _confusion
inner join {{ evaluated_runs }} using (evaluation_id)
where not is_whole
qualify evaluation_id = max(evaluation_id) over (partition by run_id);

create view {{ trust }}.coverage as
select
    run_id, model, version, predicted, scored_rows, judged_rows, matched_rows,
    matched_rows / nullif(judged_rows, 0) as coverage, measured_at
from _coverage
inner join {{ evaluated_runs }} using (evaluation_id)
where is_latest;

create view {{ trust }}.estimates as
select run_id, model, version, metric, estimate, run_rows as scored_rows, measured_at
from _estimates
inner join {{ evaluated_runs }} using (evaluation_id)
qualify evaluation_id = max(evaluation_id) over (partition by run_id);
