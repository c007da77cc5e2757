create table {{ trust }}._comparisons (
    comparison_id bigint not null,
    model varchar not null,
    version integer not null,
    against integer not null,
    purpose varchar not null,
    run_id bigint,
    source varchar not null,
    threshold double,
    against_threshold double,
    scored_rows bigint not null,
    fitted_rows bigint not null,
    actor varchar not null,
    measured_at timestamp not null
);

{# The deciding metric has the position 0. #}
create table {{ trust }}._comparison_metrics (
    comparison_id bigint not null,
    position integer not null,
    metric varchar not null,
    value double not null,
    against_value double not null,
    difference double not null,
    difference_low double not null,
    difference_high double not null,
    row_count bigint not null,
    verdict varchar not null
);

create table {{ trust }}._comparison_segments (
    comparison_id bigint not null,
    position integer not null,
    kind varchar not null,
    segment_column varchar not null,
    segment varchar not null,
    metric varchar not null,
    value double,
    against_value double,
    difference double,
    difference_low double,
    difference_high double,
    row_count bigint not null,
    verdict varchar not null,
    scored_rows bigint not null,
    changed_rows bigint,
    selection_rate double,
    against_selection_rate double
);

create table {{ trust }}._comparison_swaps (
    comparison_id bigint not null,
    position integer not null,
    against_prediction varchar not null,
    prediction varchar not null,
    is_changed boolean not null,
    row_count bigint not null,
    matched_rows bigint not null,
    correct_rows bigint not null,
    against_correct_rows bigint not null,
    positive_rate double
);
