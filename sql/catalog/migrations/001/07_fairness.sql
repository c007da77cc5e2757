create table {{ trust }}._fairness_settings (model varchar not null, definition json not null);

create table {{ trust }}._fairness (
    check_id bigint not null,
    run_id bigint not null,
    attribute varchar not null,
    position integer not null,
    group_value varchar,  -- NULL only where the attribute could not be measured
    favourable varchar not null,
    row_count bigint not null,
    selected_rows bigint,
    selection_rate double,
    selection_rate_low double,
    selection_rate_high double,
    ratio double,
    ratio_low double,
    ratio_high double,
    status varchar not null,
    could_be_chance boolean,
    matched_rows bigint,
    actual_negatives bigint,
    false_positive_rate double,
    false_positive_rate_low double,
    false_positive_rate_high double,
    actual_positives bigint,
    false_negative_rate double,
    false_negative_rate_low double,
    false_negative_rate_high double,
    mae double,
    mae_low double,
    mae_high double,
    bias double,
    measured_at timestamp not null
);

create table {{ trust }}._fairness_gaps (
    check_id bigint not null,
    attribute varchar not null,
    metric varchar not null,
    gap double not null,
    gap_low double not null,
    gap_high double not null,
    highest_group varchar not null,
    lowest_group varchar not null,
    row_count bigint not null
);
