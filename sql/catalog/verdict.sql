{# The one definition of what is wrong now, as CTEs. Tables are named with the prefix `at`, which is
   empty in a view. No view reads another, so each repeats what it needs of these. #}

{% macro now() %}make_timestamp(epoch_us(now())){% endmacro %}

{# `streams`: each stream of a version in production. It has ended if its table is gone, or if it is
   stale while another is fresh. A new threshold alone does not end it: a scratch table that is
   scored next must not clear its causes. #}
{% macro streams(at) %}
relations as (
    select distinct lower(schema_name) as table_schema, lower(name) as table_name
    from (
        select database_name, schema_name, table_name as name from duckdb_tables()
        union all
        select database_name, schema_name, view_name from duckdb_views() where not internal
    )
    {# A view cannot name its own database, whose name changes with the file's. #}
    qualify bool_or(schema_name = 'trust' and name = '_streams') over (partition by database_name)
),
dated as (
    select
        known.*,
        known.table_name is not null and relations.table_name is null as is_dropped,
        fresh_until >= {{ now() }} as is_recent,
        is_recent and not has_old_threshold as is_fresh
    from {{ at }}_streams as known
    left join relations
        on relations.table_schema = lower(known.table_schema) and relations.table_name = lower(known.table_name)
),
streams as (
    select
        *,
        not is_dropped and (is_recent or not bool_or(is_recent and not is_dropped) over (partition by model)) as is_live
    from dated
)
{%- endmacro %}

{# `supported`: each cause that the evidence supports now, with the figures of its worst stream.
   `causes`: those, with their place in the log, and the logged ones that have ended. #}
{% macro causes(at) %}
{{ streams(at) }},
supported as (
    select
        model, version, kind, feature, level, findings.run_id, findings.row_count, size, impact, message,
        list(stream) over (partition by model, kind, feature) as stream_names,
        cast(null as timestamp) as since
    from {{ at }}_findings as findings
    inner join streams using (model, stream)
    where is_live
    qualify row_number() over (partition by model, kind, feature order by level, size desc, stream) = 1

    union all by name

    select
        model, 0 as version, 'overdue' as kind, name as feature, 'act' as level, 0 as run_id,
        'The scheduled job ' || chr(39) || name || chr(39) || ' has missed two periods: it was due at '
            || strftime(due_at, '%Y-%m-%d %H:%M') || ' UTC. Check that `trustsql sweep` still runs.' as message,
        due_at + cast(every as interval) + least(interval 10 minutes, cast(every as interval) / 10) as since
    from {{ at }}_schedules
    inner join {{ at }}_models using (model)
    where retired_at is null
        and due_at + cast(every as interval) + least(interval 10 minutes, cast(every as interval) / 10) < {{ now() }}

    union all by name

    {# A failed job and a version that waits are events, so the log itself is their evidence. #}
    select model, version, kind, feature, level, run_id, message
    from {{ at }}_causes
    inner join {{ at }}_models using (model)
    where recovered_at is null and kind in ('failure', 'promotion') and retired_at is null
),
causes as (
    select
        logged.cause_id,
        coalesce(supported.model, logged.model) as model,
        coalesce(supported.version, logged.version) as version,
        coalesce(supported.kind, logged.kind) as kind,
        coalesce(supported.feature, logged.feature) as feature,
        coalesce(supported.message, logged.message) as message,
        supported.model is not null as is_open,
        coalesce(opened_at, since, {{ now() }}) as opened_at,
        case when supported.model is null then coalesce(recovered_at, {{ now() }}) end as recovered_at,
        delivered_at,
        coalesce(attempts, 0) as attempts,
        coalesce(supported.level, logged.level) as level,
        coalesce(supported.run_id, logged.run_id) as run_id,
        coalesce(supported.row_count, logged.row_count) as row_count,
        list_sort(stream_names) as streams,
        acknowledged_at is not null
            and coalesce(acknowledged_until >= {{ now() }}, true)
            and not coalesce(supported.level = 'act' and acknowledged_level = 'watch', false)
            and not coalesce({{ is_materially_worse("size" | name, "impact" | name) }}, false) as is_acknowledged,
        acknowledged_by, acknowledged_at, acknowledged_until, acknowledged_note,
        acknowledged_size, acknowledged_impact, size, impact,
        logged.level as logged_level,
        logged.cause_id is not null and logged.recovered_at is null as is_logged_open,
        is_to_send
    from supported
    full join {{ at }}_causes as logged
        on supported.model = logged.model
        and supported.version = logged.version
        and supported.kind = logged.kind
        and supported.feature = logged.feature
        and logged.recovered_at is null
)
{%- endmacro %}

{# Half as large again as when it was acknowledged. A PSI stops growing once every row is in the last
   bin, so a feature's impact counts too. #}
{% macro is_materially_worse(size, impact) -%}
({{ size }} > 1.5e0 * acknowledged_size or {{ impact }} > greatest(1.5e0 * acknowledged_impact, acknowledged_impact + 0.1e0))
{%- endmacro %}

{% macro current(model) %}
{% set at %}{{ trust }}.{% endset %}
with {{ causes(at) }}
select * from causes
where (is_open or is_logged_open){% if model is not none %} and model = {{ model }}{% endif +%}
order by cause_id, kind, feature
{% endmacro %}

{% macro is_still_acknowledged(cause_id, size, impact) %}
select not coalesce({{ is_materially_worse(size, impact) }}, false) from {{ trust }}._causes where cause_id = {{ cause_id }}
{% endmacro %}

{# A time that was still days ahead when its run was made counts as the day of the run. Otherwise one
   mistyped year would make every later run a backfill. A day's grace allows for time zones. #}
{% macro not_ahead(moment) -%}
case when {{ moment | name }} > started_at + interval 1 day then date_trunc('day', started_at) else {{ moment | name }} end
{%- endmacro %}

{# The runs that are evidence: those of the version in production, with rows, in a stream that has
   not been retired since. #}
{% macro live_runs(model, stream) %}
select runs.*, {{ not_ahead("as_of") }} as dated_at
from {{ trust }}._runs as runs
inner join {{ trust }}._models using (model)
left join {{ trust }}._retirements using (model, stream)
where model = {{ model }}
    and version = production_version
    and retired_at is null
    and stream is not null{% if stream is not none %} and stream = {{ stream }}{% endif +%}
    and status <> 'superseded'
    and row_count > 0
    and run_id > coalesce(last_run_id, 0)
{% endmacro %}

{# Whether a `later` run can take the place of another. A challenger's `score` takes the rows out of
   the table, but its `monitor` changes nothing. #}
{% macro can_replace(run) -%}
(later.kind = 'score' or later.version = {{ run | name }}.version)
{%- endmacro %}

{# A table that is scored whole each night replaces the run before, whose date still shows its pace. #}
{% macro stream_runs(model, stream, most) %}
select
    stream, stream_table, run_id, version, dated_at as as_of, row_count,
    cast(settings -> 'question' ->> 'threshold' as double) as threshold
from ({{ live_runs(model, stream) }}) as runs
where status = 'succeeded' or not exists (
    select 1 from {{ trust }}._runs as later
    where later.model = runs.model and later.stream = runs.stream and later.run_id > runs.run_id
        and later.as_of = runs.as_of and later.row_count > 0 and {{ can_replace("runs") }}
)
qualify row_number() over (partition by stream order by dated_at desc, run_id desc) <= {{ most }}
order by stream, dated_at desc, run_id desc
{% endmacro %}

{% macro month_number(moment) %}(12 * year({{ moment }}) + month({{ moment }})){% endmacro %}

{# Each stream's latest periods of each kind. A period is left out if its rows were scored again: by
   a run with the same as_of, or by a later one that has been measured too. Joining on the month
   saves comparing each period with every run. #}
{% macro evidence(model, stream, most) %}
with runs as ({{ live_runs(model, stream) }}),
recent as (
    select
        stream, run_id, runs.as_of, runs.status, evidence.kind, sums,
        {{ not_ahead("first_at") }} as first_at, {{ not_ahead("last_at") }} as last_at,
        cast(settings -> 'question' ->> 'threshold' as double) as threshold
    from {{ trust }}._evidence as evidence
    inner join runs using (run_id)
    inner join {{ trust }}._run_rows using (run_id)
    where not list_contains(superseded_days, cast(evidence.last_at as date))
        and (in_output or not exists (
            select 1
            from (
                select *, unnest(generate_series({{ month_number("as_of_first" | name) }}, {{ month_number("as_of" | name) }})) as month
                from {{ trust }}._runs
            ) as later
            where later.model = {{ model }}
                and later.month = {{ month_number("evidence.last_at" | safe) }}
                and later.stream = runs.stream
                and later.run_id > runs.run_id
                and {{ can_replace("runs") }}
                and later.row_count > 0
                and later.as_of_first <= evidence.first_at
                and evidence.last_at <= later.as_of
                and (
                    later.as_of = runs.as_of
                    or later.run_id in (select run_id from {{ trust }}._evidence as own where own.kind = evidence.kind)
                )
        ))
)
select * from recent
qualify dense_rank() over (partition by stream, kind order by last_at desc) <= {{ most }}
order by stream, kind, last_at desc, run_id desc
{% endmacro %}

{# The latest evaluation of these runs and of each stream's latest evaluated run, and when it last
   matched more outcomes. #}
{% macro evaluations(model, stream, run_ids) %}
with runs as ({{ live_runs(model, stream) }}),
history as (
    select
        stream, run_id, dated_at, evaluation_id, evaluations.status, matched_rows, scored_rows, measured_at,
        last_value(matched_rows) over whole as latest_matched
    from {{ trust }}._evaluations as evaluations
    inner join runs using (run_id)
    window whole as (partition by run_id order by evaluation_id rows between unbounded preceding and unbounded following)
)
select
    stream, run_id, status, matched_rows, scored_rows, measured_at,
    min(measured_at) filter (matched_rows = latest_matched) over (partition by run_id) as matched_at
from history
qualify evaluation_id = max(evaluation_id) over (partition by run_id)
    and (
        run_id in (select unnest(cast({{ run_ids }} as bigint[])))
        or run_id = first_value(run_id) over (partition by stream order by dated_at desc, run_id desc)
    )
order by dated_at desc, run_id desc
{% endmacro %}

{# A run is replaced once its rows have left the output, or were monitored again, and a later run of
   the stream covers all of its dates. #}
{% macro mark_replaced(run_id) %}
update {{ trust }}._runs as earlier
set status = 'replaced'
where status = 'succeeded'
    and run_id in (select run_id from {{ trust }}._run_rows where not in_output and not is_output_missing)
    and exists (
        select 1 from {{ trust }}._runs as later
        where later.run_id = {{ run_id }}
            and later.run_id > earlier.run_id
            and {{ can_replace("earlier") }}
            and later.model = earlier.model
            and later.stream = earlier.stream
            and later.row_count > 0
            and later.as_of_first <= earlier.as_of_first
            and earlier.as_of <= later.as_of
    )
{% endmacro %}

{% macro all_streams(model) %}
select stream, max(run_id) as last_run_id from {{ trust }}._runs
where model = {{ model }} and stream is not null
group by stream
{% endmacro %}

{% macro runs_of_baseline_rows(model, version) %}
select distinct run_id
from {{ trust }}._evidence
inner join {{ trust }}._runs using (run_id)
where model = {{ model }} and version = {{ version }}
    and _evidence.kind = 'accuracy' and not cast(sums ->> 'is_independent' as boolean)
{% endmacro %}
