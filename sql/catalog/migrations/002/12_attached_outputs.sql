{# NULL for an output in the catalog's own database. #}
alter table {{ trust }}._run_rows add column output_database varchar;

{# The changes to outputs in attached databases that are recorded, and perhaps not yet made. #}
create table {{ trust }}._staged_changes (
    position integer not null,
    output_database varchar not null,
    output_schema varchar not null,
    output_table varchar not null,
    kind varchar not null,  -- drop, remove, add
    run_id bigint,
    days date[] not null,  -- to remove only some of a run's rows
    described_columns varchar[] not null,
    effects varchar not null  -- what the comments on those columns say of the effects
);
