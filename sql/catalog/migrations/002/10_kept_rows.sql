{# A run may have no output, and its copy may share a table with other runs. #}
create table {{ trust }}._run_rows_2 (
    run_id bigint not null,
    column_names varchar[] not null,
    column_types varchar[] not null,
    output_schema varchar,
    output_table varchar,
    in_output boolean not null,
    is_output_missing boolean not null,  -- the user renamed or dropped the output, and its name was reused
    copy_schema varchar,
    copy_table varchar,
    is_pruned boolean not null,
    superseded_days date[] not null,  -- the days whose rows a later run took out of the output
    -- What the output should hold of this run. While these are NULL, it should equal the copy.
    output_row_count bigint,
    fingerprint varchar,
    hash_probe varchar
);

insert into {{ trust }}._run_rows_2
select
    run_id,
    column_names,
    column_types,
    output_schema,
    output_table,
    in_output,
    false,
    case when has_copy then if(starts_with(output_schema, 'spark:'), output_schema, 'trust') end,
    case
        when not has_copy then null
        when starts_with(output_schema, 'spark:') then 'trust_run_' || run_id || '_' || lower(output_table)
        else '_run_' || run_id
    end,
    is_pruned,
    [],
    if(has_copy, null, row_count),
    if(has_copy, null, fingerprint),
    if(has_copy, null, hash_probe)
from {{ trust }}._run_rows
inner join {{ trust }}._runs using (run_id)
order by run_id;

drop table {{ trust }}._run_rows;
alter table {{ trust }}._run_rows_2 rename to _run_rows;
