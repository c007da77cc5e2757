{# The runs that can get outcomes, with what their evaluations and the sweeps have made of them. #}
{% macro dated_runs() %}
with evaluated as (
    select
        run_id,
        bool_or(matched_rows > 0) as was_measured,
        arg_max(awaited_rows = 0 and definition is not null, evaluation_id) as is_fully_matched
    from {{ trust }}._evaluations
    group by run_id
)
select
    run_id,
    model,
    status,
    coalesce(as_of_first, as_of) as first_as_of,
    as_of,
    started_at,
    swept_at,
    outcome,
    row_storage,
    coalesce(was_measured, false) as was_measured,
    coalesce(is_fully_matched, false) as is_fully_matched
from {{ trust }}.runs
inner join (select run_id, as_of_first from {{ trust }}._runs) using (run_id)
left join {{ trust }}._sweeps using (run_id)
left join evaluated using (run_id)
where kind <> 'drift'
    and model in (select model from {{ trust }}._models where retired_at is null)
    and as_of is not null
    and model in (select model from {{ trust }}._outcome_sources)
order by run_id
{% endmacro %}

{% macro mark(run_ids, now, outcome) %}
delete from {{ trust }}._sweeps where run_id in (select unnest({{ run_ids }}));
insert into {{ trust }}._sweeps by name
select unnest({{ run_ids }}) as run_id, {{ now }} as swept_at, {{ outcome }} as outcome
{% endmacro %}

{# The predictors that lack an explanation. One whose step failed is included, so that its cause can close. #}
{% macro unexplained(methods, first_background, step) %}
select model, version
from {{ trust }}._versions
where model in (select model from {{ trust }}._models where retired_at is null)
    and model_hash is not null
    and {{ methods }} > (
        select count(*) from {{ trust }}._explanations
        where _explanations.version_id = _versions.version_id and (
            background is null
            or background = coalesce(cast(reasons ->> 'background' as integer), {{ first_background }})
        )
    )
    or (model, {{ step }} || version) in (select model, feature from {{ trust }}.causes where is_open)
order by model, version
{% endmacro %}

{# An owner who has only now set an address is not sent old causes that have since recovered.
   `lost_evidence` says why a cause has ended, if that is not because the model got better. #}
{% macro undelivered(since) %}
select
    _causes.*,
    owner,
    case
        when recovered_at is null then null
        when retired_at is not null then 'model'
        when _causes.version = 0 or _causes.kind = 'promotion' then null
        when _causes.version is distinct from production_version then 'version'
        when not exists (
            select 1 from {{ trust }}._runs as runs
            inner join {{ trust }}.streams using (model, stream)
            where runs.run_id = _causes.run_id and is_live
        ) then 'stream'
    end as lost_evidence
from {{ trust }}._causes
inner join {{ trust }}._models using (model)
where is_recovery_to_send
    or (is_to_send and delivered_at is null and (recovered_at is null or opened_at >= {{ since }} or attempts > 0))
order by model, cause_id
{% endmacro %}
