{# A background is stored a feature at a time, which DuckDB compresses well. #}
create table {{ trust }}._backgrounds_2 (
    version_id integer not null,
    background integer not null,
    source varchar not null,
    source_rows bigint not null,
    coded_columns double[][] not null,
    check_effects double[],
    actor varchar not null,
    created_at timestamp not null
);

insert into {{ trust }}._backgrounds_2
select
    version_id,
    background,
    source,
    source_rows,
    list_transform(
        range(1, coalesce(len(coded_rows[1]), 0) + 1),
        lambda feature: list_transform(coded_rows, lambda codes: codes[feature])
    ),
    null,
    actor,
    created_at
from {{ trust }}._backgrounds;

drop table {{ trust }}._backgrounds;
alter table {{ trust }}._backgrounds_2 rename to _backgrounds;

{# NULL for the runs of format 1. #}
alter table {{ trust }}._reason_counts add column raised_rows bigint;

{# What the effects of each run with reasons mean. #}
create table {{ trust }}._run_effects (
    run_id bigint not null,
    units varchar,
    toward varchar,
    shap_definition varchar
);

insert into {{ trust }}._run_effects
select
    run_id,
    case
        when method = 'typical' then if(task = 'regression', 'prediction', 'probability')
        else nullif(regexp_extract(array_to_string(_runs.notes, ' '), 'SHAP values are in units of ([^,]+),', 1), '')
    end,
    details -> 'target' -> 'column' -> 'categories' ->> cast(settings -> 'question' ->> 'toward' as integer),
    case when method = 'shap' then 'interventional' end
from {{ trust }}._runs
inner join {{ trust }}._versions using (model, version)
where method is not null and cast(details -> 'target' ->> 'has_probabilities' as boolean)
order by run_id;
