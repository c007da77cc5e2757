{% import "catalog/findings.sql" as findings %}
{% import "catalog/verdict.sql" as verdict %}
{% set here = "" | safe %}

{# Each period's own findings, and each stream's share of the open causes unless it is one of those. #}
create or replace view {{ trust }}.findings as
with {{ verdict.causes(here) }},
{{ findings.periods(here) }},
combined as (
    select * exclude (evidence_kind, size) from periods

    union all by name

    select
        own.* exclude (size), causes.version, [own.run_id] as held_by,
        is_acknowledged, acknowledged_by, acknowledged_at, acknowledged_until, acknowledged_note
    from _findings as own
    inner join causes
        on causes.model = own.model and causes.kind = own.kind and causes.feature = own.feature
        and is_open and list_contains(causes.streams, own.stream)
    where not exists (
        select 1 from periods
        where periods.run_id = own.run_id and periods.message = own.message
    )
)
select
    model, version, stream, run_id, held_by, as_of_column, first_at, last_at,
    kind, nullif(feature, '') as feature, level, row_count, impact, message,
    is_acknowledged, acknowledged_by, acknowledged_at, acknowledged_until, acknowledged_note
from combined;
