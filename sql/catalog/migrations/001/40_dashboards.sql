{# Counted when a run is written, so that they outlive its rows and cost a dashboard nothing. #}
create table {{ trust }}._reason_counts (
    run_id bigint not null,
    prediction varchar,
    reason_rank integer not null,
    feature varchar,
    row_count bigint not null
);
