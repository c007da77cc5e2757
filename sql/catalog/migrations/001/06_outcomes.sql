create table {{ trust }}._outcome_sources (model varchar not null, definition json not null);

create table {{ trust }}._evaluations (
    evaluation_id bigint not null,
    run_id bigint not null,
    status varchar not null,
    scored_rows bigint not null,
    matched_rows bigint not null,
    fitted_rows bigint not null,  -- left out, because the version was fitted on them
    awaited_rows bigint not null,  -- could still get an outcome
    definition json,
    measured_at timestamp not null
);

{# The whole run has no period and no segment. #}
create table {{ trust }}._evaluation_metrics (
    evaluation_id bigint not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    metric varchar not null,
    value double,
    baseline double,
    decay double,
    status varchar not null,
    matched_rows bigint not null,
    scored_rows bigint not null
);

create table {{ trust }}._confusion (
    evaluation_id bigint not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    actual varchar not null,
    predicted varchar not null,
    row_count bigint not null
);

create table {{ trust }}._coverage (
    evaluation_id bigint not null,
    predicted varchar not null,
    scored_rows bigint not null,
    judged_rows bigint not null,
    matched_rows bigint not null
);

create table {{ trust }}._estimates (evaluation_id bigint not null, metric varchar not null, estimate double);
