{# A run has one diagnosis, its latest. `fewest_rows` is the size of the smallest group that a row's
   figures or words rest on, by which small groups are withheld. #}
create table {{ trust }}._diagnoses (
    run_id bigint not null,
    cause varchar not null,
    metric varchar not null,
    matched_rows bigint not null,
    loss double,  -- this and the next four are NULL if there were too few outcomes
    baseline_loss double,
    baseline_rows bigint,
    unlike_rows bigint,
    unlike_loss double,
    evaluated_as varchar not null,  -- tells `sweep` whether the outcomes have changed since
    diagnosed_at timestamp not null
);

create table {{ trust }}._diagnosis_sentences (
    run_id bigint not null,
    position integer not null,
    topic varchar not null,
    sentence varchar not null,
    fewest_rows bigint not null
);

create table {{ trust }}._diagnosis_parts (
    run_id bigint not null,
    part varchar not null,
    share double,
    share_low double,
    share_high double,
    loss_change double,
    loss_change_low double,
    loss_change_high double
);

create table {{ trust }}._moved_features (
    run_id bigint not null,
    feature_rank integer not null,
    feature varchar not null,
    change varchar not null,
    impact double,
    psi double,
    description varchar not null,
    fewest_rows bigint not null
);

create table {{ trust }}._weak_segments (
    run_id bigint not null,
    segment_rank integer not null,
    condition varchar not null,
    description varchar not null,
    row_count bigint not null,
    matched_rows bigint not null,
    baseline_rows bigint not null,
    loss double not null,
    baseline_loss double not null,
    excess_loss double not null,
    excess_loss_low double not null,
    excess_loss_high double not null,
    p_value double not null,
    fewest_rows bigint not null,
    quoted_rows bigint
);

create table {{ trust }}._remedies (
    run_id bigint not null,
    remedy varchar not null,
    feature varchar,
    loss double not null,
    gain double not null,
    gain_low double not null,
    gain_high double not null,
    measured_on varchar not null,
    row_count bigint not null,
    is_recommended boolean not null
);
