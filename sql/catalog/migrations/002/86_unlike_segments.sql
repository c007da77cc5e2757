create table {{ trust }}._unlike_segments (
    run_id bigint not null,
    segment_rank integer not null,
    condition varchar not null,
    description varchar not null,
    row_count bigint not null,
    matched_rows bigint not null,
    loss double not null,
    other_loss double not null,
    label varchar,
    mean_expected double not null,
    mean_observed double not null,
    fewest_rows bigint not null,
    quoted_rows bigint
);
