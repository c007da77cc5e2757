{# Runs of models that have outcomes, until they have expired. #}
{% macro watched_runs() %}
select
    run_id,
    model,
    as_of,
    swept_at,
    row_storage,
    run_id in (select run_id from {{ trust }}._evaluations where matched_rows > 0) as was_measured
from {{ trust }}.runs
left join {{ trust }}._sweeps using (run_id)
where kind = 'score'
    and status = 'succeeded'
    and as_of is not null
    and not coalesce(has_expired, false)
    and model in (select model from {{ trust }}._outcome_sources)
order by run_id
{% endmacro %}

{# A cause that came and went long ago is not news to an owner who has only now set an address. #}
{% macro undelivered(since) %}
select _causes.*, owner
from {{ trust }}._causes
inner join {{ trust }}._models using (model)
where delivered_at is null and (recovered_at is null or opened_at >= {{ since }} or attempts > 0)
order by model, cause_id
{% endmacro %}

{% macro open_in_production() %}
select model, version, kind, feature, message
from {{ trust }}.causes
inner join {{ trust }}._models using (model)
where is_open and (version = production_version or kind in ('failure', 'promotion'))
order by cause_id
{% endmacro %}
