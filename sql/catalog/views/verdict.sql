{% import "catalog/verdict.sql" as verdict %}
{% set here = "" | safe %}

create or replace view {{ trust }}.streams as
with {{ verdict.streams(here) }}
select
    model, version, stream, is_live, is_fresh, run_id as latest_run_id, as_of, fresh_until,
    drift_status, accuracy_status, fairness_status
from streams;

create or replace view {{ trust }}.causes as
with {{ verdict.causes(here) }}
select
    cause_id, model, nullif(version, 0) as version, kind, nullif(feature, '') as feature, message,
    is_open, opened_at, recovered_at, delivered_at, attempts,
    level, nullif(run_id, 0) as run_id, row_count, streams,
    is_acknowledged, acknowledged_by, acknowledged_at, acknowledged_until, acknowledged_note
from causes;

{% macro severity(status, statuses) %}list_position({{ statuses }}, {{ status | name }}) desc nulls last{% endmacro %}

{# The figures are those of the live stream that does worst. What was never measured says so. #}
create or replace view {{ trust }}.health as
with {{ verdict.causes(here) }},
alerts as (
    select
        model,
        count(*) as open_alerts,
        string_agg(distinct replace(kind, '_', ' '), ', ' order by replace(kind, '_', ' ')) as kinds
    from causes
    where is_open and level = 'act' and not is_acknowledged
    group by model
),
doubts as (
    select
        *,
        case
            when has_old_threshold then 'The threshold has changed since the latest run. Score or monitor new rows.'
            when not is_fresh
            then 'The latest run is as of ' || strftime(as_of, '%Y-%m-%d') || ', which is no longer fresh. Score or monitor new rows.'
            else drift_doubt
        end as no_drift_evidence,
        case
            when accuracy_doubt is not null then accuracy_doubt
            when accuracy_fresh_until < {{ verdict.now() }}
            then 'No new outcome has been matched for too long. Check that outcomes still arrive, and run `evaluate`.'
        end as no_accuracy_evidence
    from streams
    where is_live
),
confirmed as (
    select
        model,
        case when not bool_or(no_drift_evidence is null) then arg_max(no_drift_evidence, (as_of, run_id)) end as drift_why,
        case
            when not bool_or(no_accuracy_evidence is null)
            then arg_max(no_accuracy_evidence, (evaluated_run_id is not null, as_of, run_id))
        end as accuracy_why,
        least(max(fresh_until), max(accuracy_fresh_until)) as fresh_until,
        arg_max(fairness_status, list_position(['not measured', 'not enough data', 'no flag', 'review'], fairness_status)) as fairness_status
    from doubts
    group by model
),
drifted as (
    select * from doubts
    qualify row_number() over (
        partition by model
        order by {{ severity("drift_status", ["inconclusive", "stable", "moderate", "shifted"]) }}, as_of desc, run_id desc
    ) = 1
),
evaluated as (
    select * from doubts
    qualify row_number() over (
        partition by model
        order by
            {{ severity("accuracy_status", ["inconclusive", "stable", "better than training", "decayed"]) }},
            evaluated_run_id is null, as_of desc, run_id desc
    ) = 1
),
explained as (
    select
        _models.*,
        coalesce(open_alerts, 0) as open_alerts,
        confirmed.fresh_until,
        confirmed.fairness_status,
        case
            when open_alerts > 0
            then 'Open causes: ' || kinds || '. See trust.causes, and mend or `acknowledge` each one.'
            when production_version is null then 'No version is in production. Run `promote`.'
            when confirmed.model is null
            then 'The version in production has no run, or none whose table still exists. Run `score` or `monitor`.'
            else nullif(concat_ws(' ', drift_why, nullif(accuracy_why, drift_why)), '')
        end as why
    from _models
    left join alerts using (model)
    left join confirmed using (model)
    where retired_at is null
)
select
    explained.model,
    case when open_alerts > 0 then 'needs attention' when why is null then 'holding' else 'not confirmed' end as health,
    owner,
    production_version as version,
    task,
    drifted.run_id as latest_run_id,
    _runs.started_at as latest_run_at,
    drifted.row_count,
    drifted.max_psi,
    coalesce(drifted.drift_status, 'not measured') as drift_status,
    evaluated.evaluated_run_id,
    primary_metric,
    evaluated.value,
    coalesce(evaluated.baseline, _versions.baseline) as baseline,
    evaluated.decay,
    evaluated.matched_rows,
    evaluated.scored_rows,
    coalesce(evaluated.accuracy_status, 'not measured') as accuracy_status,
    evaluated.measured_at,
    case
        when task is distinct from 'regression'
        then coalesce(evaluated.calibration_band, _versions.calibration_band, 'not measured')
    end as calibration_band,
    coalesce(explained.fairness_status, 'not measured') as fairness_status,
    open_alerts,
    why,
    explained.fresh_until
from explained
left join _versions on _versions.model = explained.model and _versions.version = production_version
left join drifted on drifted.model = explained.model
left join evaluated on evaluated.model = explained.model
left join _runs on _runs.run_id = drifted.run_id;
