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

{# A finding whose rows a later run wrote again, with the same version and the same values at fault. #}
create table {{ trust }}._rewritten_periods (
    run_id bigint not null,
    first_at timestamp not null,
    kind varchar not null,
    feature varchar not null,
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
