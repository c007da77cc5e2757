{# Times are UTC. Views name their tables bare, so that the file can be renamed or attached. #}

create or replace view {{ trust }}.models as
select
    model,
    owner,
    production_version,
    (select count(*) from _versions where _versions.model = _models.model) as versions,
    created_at,
    retired_at
from _models;

create or replace view {{ trust }}.versions as
select
    model, version, owner,
    version is not distinct from production_version as is_production,
    task, algorithm, target, positive, threshold, primary_metric, baseline, calibration,
    calibration_error,
    case when task <> 'regression' then coalesce(calibration_band, 'not measured') end as calibration_band,
    parity_error, path, path_reason, source, keys, time_column, reference_rows, holdout_rows,
    model_hash, recipe, notes, warnings, created_by, _versions.created_at, weight,
    from_json(details -> 'external_score' -> 'columns', '["varchar"]') as score_columns,
    cast(details -> 'external_score' ->> 'lower_is_positive' as boolean) as lower_is_positive
from _versions
inner join _models using (model)
left join (
    select version_id, value as calibration_error from _holdout_metrics where metric = 'calibration_error'
) using (version_id);

create or replace view {{ trust }}.features as
select
    model, version, feature, kind, typical, position, sensitivity,
    _features.details -> 'derivation' ->> 'expression' as expression
from _features
inner join _versions using (version_id);

create or replace view {{ trust }}.holdout_metrics as
select model, version, metric, value, holdout_rows as row_count
from _holdout_metrics
inner join _versions using (version_id);
