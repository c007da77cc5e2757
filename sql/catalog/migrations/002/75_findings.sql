{# A digest of the settings under which the period was last judged by itself. #}
alter table {{ trust }}._evidence add column judged_under varchar;

{# What each period of a run shows by itself. Rewritten when its evidence or the settings change. #}
create table {{ trust }}._period_findings (
    run_id bigint not null,
    evidence_kind varchar not null,
    first_at timestamp not null,
    last_at timestamp not null,
    kind varchar not null,
    feature varchar not null,
    level varchar not null,
    row_count bigint not null,
    size double not null,
    impact double,
    message varchar not null
);

{# A period whose rows a later run wrote again, unchanged and with the same version. #}
create table {{ trust }}._rewritten_periods (
    run_id bigint not null,
    first_at timestamp not null,
    by_run_id bigint not null
);

create table {{ trust }}._acknowledged_periods (
    run_id bigint not null,
    first_at timestamp not null,
    last_at timestamp not null,
    kind varchar not null,
    feature varchar not null,
    acknowledged_by varchar not null,
    acknowledged_at timestamp not null,
    acknowledged_until timestamp,
    acknowledged_note varchar,
    acknowledged_level varchar not null,
    acknowledged_size double not null,
    acknowledged_impact double
);

{# The dbt node that makes each model's versions, and the default schema of its target. #}
create table {{ trust }}._dbt_models (
    model varchar not null,
    node_schema varchar not null,
    node_name varchar not null,
    target_schema varchar not null
);
