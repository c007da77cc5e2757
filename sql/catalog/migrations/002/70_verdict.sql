{# An output table's runs are one stream, and so are those of a source that is monitored. #}
alter table {{ trust }}._runs add column stream varchar;
{# The stream's table, if it is in this database. #}
alter table {{ trust }}._runs add column stream_table json;
alter table {{ trust }}._models add column retired_at timestamp;
alter table {{ trust }}._versions add column calibration_band varchar;
alter table {{ trust }}._drift add column impact double;
alter table {{ trust }}._drift add column period_unit varchar;
alter table {{ trust }}._drift add column segment_column varchar;
alter table {{ trust }}._evaluations add column period_unit varchar;
alter table {{ trust }}._evaluations add column time_column varchar;
alter table {{ trust }}._evaluations add column segment_column varchar;
alter table {{ trust }}._evaluation_metrics alter column status drop not null;

{# `_causes` is the log of when each cause opened, was acknowledged and sent, and recovered. Whether
   one is open now is derived in the views. #}
alter table {{ trust }}._causes add column level varchar default 'act';
alter table {{ trust }}._causes add column row_count bigint;
alter table {{ trust }}._causes add column is_to_send boolean default true;
alter table {{ trust }}._causes add column is_recovery_to_send boolean default false;
alter table {{ trust }}._causes add column acknowledged_by varchar;
alter table {{ trust }}._causes add column acknowledged_at timestamp;
alter table {{ trust }}._causes add column acknowledged_until timestamp;
alter table {{ trust }}._causes add column acknowledged_note varchar;
alter table {{ trust }}._causes add column acknowledged_level varchar;
alter table {{ trust }}._causes add column acknowledged_size double;
alter table {{ trust }}._causes add column acknowledged_impact double;

{# Sums for each period of a run, which no setting changes. #}
create table {{ trust }}._evidence (
    run_id bigint not null,
    kind varchar not null,  -- drift, accuracy, fairness
    first_at timestamp not null,
    last_at timestamp not null,
    sums json not null
);

create table {{ trust }}._retirements (model varchar not null, stream varchar not null, last_run_id bigint not null);

{# These two hold what the evidence shows under the current settings, and are rewritten whenever
   either changes. The views add what depends on the clock and on which tables exist. #}
create table {{ trust }}._streams (
    model varchar not null,
    stream varchar not null,
    table_schema varchar,
    table_name varchar,
    version integer not null,
    run_id bigint not null,
    as_of timestamp not null,
    fresh_until timestamp not null,
    has_old_threshold boolean not null,
    row_count bigint not null,
    max_psi double,
    drift_status varchar not null,
    drift_doubt varchar,  -- why the evidence does not confirm the model, if it does not
    evaluated_run_id bigint,
    value double,
    baseline double,
    decay double,
    matched_rows bigint,
    scored_rows bigint,
    accuracy_status varchar not null,
    accuracy_doubt varchar,
    measured_at timestamp,
    accuracy_fresh_until timestamp,
    calibration_band varchar,
    fairness_status varchar not null
);

create table {{ trust }}._findings (
    model varchar not null,
    stream varchar not null,
    kind varchar not null,
    feature varchar not null,
    level varchar not null,
    run_id bigint not null,
    row_count bigint not null,
    size double not null,
    impact double,
    message varchar not null
);
