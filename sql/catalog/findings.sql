{% import "catalog/verdict.sql" as verdict %}

{# `periods`: what each period of a run shows by itself, as long as its rows are in an output or
   have not been monitored again. `held_by` lists the runs that those rows now belong to. An
   acknowledgement of a period also holds when its dates are scored again. #}
{% macro periods(at) %}
held as (
    select
        model, version, stream, as_of_column, found.*,
        list_concat(
            case
                when status = 'succeeded'
                    and (in_output or output_table is null)
                    and not list_contains(superseded_days, cast(last_at as date))
                    and (output_table is not null or not exists (
                        select 1 from {{ at }}_runs as later
                        where later.model = runs.model
                            and later.stream = runs.stream
                            and later.run_id > runs.run_id
                            and later.row_count > 0
                            and later.as_of_first <= first_at
                            and last_at <= later.as_of
                    ))
                then [found.run_id]
            end,
            (
                select list(by_run_id order by by_run_id) from {{ at }}_rewritten_periods as rewritten
                where rewritten.run_id = found.run_id and rewritten.first_at = found.first_at
                    and rewritten.kind = found.kind and rewritten.feature = found.feature
            )
        ) as held_by
    from {{ at }}_period_findings as found
    inner join {{ at }}_runs as runs using (run_id)
    inner join {{ at }}_run_rows using (run_id)
    where exists (
        select 1 from {{ at }}_evidence as evidence
        where evidence.run_id = found.run_id and evidence.kind = found.evidence_kind
    )
),
acknowledged as (
    select model, version, stream, as_of_column, accepted.*
    from {{ at }}_acknowledged_periods as accepted
    inner join {{ at }}_runs using (run_id)
    where coalesce(acknowledged_until >= {{ verdict.now() }}, true)
),
periods as (
    select
        held.*,
        acknowledged_at is not null as is_acknowledged,
        acknowledged_by, acknowledged_at, acknowledged_until, acknowledged_note
    from held
    left join acknowledged
        on acknowledged.model = held.model
        and acknowledged.version = held.version
        and acknowledged.stream = held.stream
        and acknowledged.kind = held.kind
        and acknowledged.feature = held.feature
        and acknowledged.first_at <= held.last_at
        and held.first_at <= acknowledged.last_at
        and (acknowledged.run_id = held.run_id or acknowledged.as_of_column = held.as_of_column)
        and {{ is_no_worse() }}
    where len(held_by) > 0
    qualify row_number() over (
        partition by held.run_id, held.first_at, held.kind, held.feature order by acknowledged_at desc
    ) = 1
)
{%- endmacro %}

{% macro is_no_worse() -%}
not (level = 'act' and acknowledged_level = 'watch')
        and not coalesce({{ verdict.is_materially_worse("size" | name, "impact" | name) }}, false)
{%- endmacro %}

{% macro held(model) %}
{% set at %}{{ trust }}.{% endset %}
with {{ periods(at) }}
select * from periods where model = {{ model }} order by first_at, run_id, kind, feature
{% endmacro %}

{# The periods that were judged under other settings, or not yet. #}
{% macro unjudged(model, rules) %}
select
    run_id, version, evidence.kind, first_at, last_at, sums,
    cast(settings -> 'question' ->> 'threshold' as double) as threshold
from {{ trust }}._evidence as evidence
inner join {{ trust }}._runs using (run_id)
inner join {{ trust }}._run_rows using (run_id)
where model = {{ model }}
    and judged_under is distinct from {{ rules }}
    and (
        (status = 'succeeded' and (in_output or output_table is null))
        or run_id in (select run_id from {{ trust }}._rewritten_periods)
    )
order by version, run_id, evidence.kind, first_at
{% endmacro %}

{# An acknowledged cause accepts the periods that are no worse, so they stay accepted once it ends. #}
{% macro accept_under_cause(cause_id) %}
{% set at %}{{ trust }}.{% endset %}
insert into {{ trust }}._acknowledged_periods by name
with {{ periods(at) }},
cause as (
    select model, version, kind, feature, columns('^acknowledged_') from {{ trust }}._causes where cause_id = {{ cause_id }}
)
select run_id, first_at, last_at, kind, feature, cause.* exclude (model, version, kind, feature)
from periods
inner join cause using (model, version, kind, feature)
where not is_acknowledged and acknowledged_size is not null and {{ is_no_worse() }}
{% endmacro %}
