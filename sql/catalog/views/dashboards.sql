{% from "catalog/bands.sql" import calibration_band %}

create or replace view {{ trust }}.reason_counts as
select run_id, model, version, prediction, reason_rank, feature, _reason_counts.row_count
from _reason_counts
inner join _runs using (run_id);

{# Each figure is the production version's latest. What was never measured says so. #}
create or replace view {{ trust }}.health as
with in_production as (
    select _runs.*
    from _runs
    inner join _models on _runs.model = _models.model and version = production_version
    where status = 'succeeded'
),
latest_run as (
    select * from in_production where row_count > 0 qualify run_id = max(run_id) over (partition by model)
),
evaluated as (
    select model, run_id, evaluation_id, _evaluations.status, matched_rows, scored_rows, measured_at
    from _evaluations
    inner join in_production using (run_id)
    qualify evaluation_id = max(evaluation_id) over (partition by run_id)
),
{# The newest run is usually still waiting for its outcomes, so one with a verdict comes first. #}
latest_evaluation as (
    select * from evaluated
    qualify row_number() over (
        partition by model
        order by status in ('immature', 'not measured', 'not enough data'), run_id desc
    ) = 1
),
latest_fairness as (
    select
        model,
        case
            when bool_or(status = 'review') then 'review'
            when bool_or(status = 'not measured') then 'not measured'
            when bool_and(has_verdict) then 'no flag'
            else 'not enough data'
        end as status
    from (
        select
            model,
            _fairness.status,
            bool_or(_fairness.status = 'no flag') over (partition by check_id, attribute) as has_verdict
        from _fairness
        inner join in_production using (run_id)
        qualify dense_rank() over (partition by model order by run_id desc, check_id desc) = 1
    )
    group by model
),
statuses as (
    select
        _models.model,
        owner,
        production_version as version,
        task,
        latest_run.run_id as latest_run_id,
        latest_run.started_at as latest_run_at,
        latest_run.row_count,
        max_psi,
        coalesce(drift_status, 'not measured') as drift_status,
        latest_evaluation.run_id as evaluated_run_id,
        primary_metric,
        _evaluation_metrics.value,
        coalesce(_evaluation_metrics.baseline, _versions.baseline) as baseline,
        decay,
        latest_evaluation.matched_rows,
        latest_evaluation.scored_rows,
        coalesce(latest_evaluation.status, 'not measured') as accuracy_status,
        measured_at,
        {{ calibration_band("_holdout_metrics.value" | safe) }} as calibration_band,
        coalesce(latest_fairness.status, 'not measured') as fairness_status,
        (
            select count(*) from _causes
            where _causes.model = _models.model
                and recovered_at is null
                and (_causes.version = production_version or _causes.kind in ('failure', 'promotion'))
        ) as open_alerts
    from _models
    left join _versions on _versions.model = _models.model and _versions.version = production_version
    left join _holdout_metrics
        on _holdout_metrics.version_id = _versions.version_id and _holdout_metrics.metric = 'calibration_error'
    left join latest_run on latest_run.model = _models.model
    left join latest_evaluation on latest_evaluation.model = _models.model
    left join _evaluation_metrics
        on _evaluation_metrics.evaluation_id = latest_evaluation.evaluation_id
        and is_whole
        and _evaluation_metrics.metric = primary_metric
    left join latest_fairness on latest_fairness.model = _models.model
)
select
    model,
    case
        when open_alerts > 0
            or drift_status = 'shifted'
            or accuracy_status in ('decayed', 'better than training')
            or fairness_status = 'review'
            then 'needs attention'
        when drift_status in ('stable', 'moderate') and accuracy_status = 'stable' then 'holding'
        else 'not confirmed'
    end as health,
    * exclude (model)
from statuses;
