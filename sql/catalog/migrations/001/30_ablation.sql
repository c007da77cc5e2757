create table {{ trust }}._ablations (
    ablation_id integer not null,
    model varchar not null,
    version integer,
    source varchar not null,
    target varchar,
    evaluator varchar not null,
    metric varchar not null,
    higher_is_better boolean not null,
    full_mean double not null,
    training_rows bigint not null,
    holdout_rows bigint,
    shared_rows bigint,
    repeats integer not null,
    control varchar not null,
    conf_level double not null,
    evaluations integer not null,
    reused integer not null,
    plan_id varchar not null,
    options json not null,
    notes varchar[] not null,
    warnings varchar[] not null,
    actor varchar not null,
    created_at timestamp not null
);

create table {{ trust }}._ablation_effects (
    ablation_id integer not null,
    variant varchar not null,
    kind varchar not null,
    metric varchar not null,
    rows_removed bigint not null,
    rows_changed bigint not null,
    mean double not null,
    sd double,
    full_mean double not null,
    delta_vs_full double not null,
    delta_vs_full_low double,
    delta_vs_full_high double,
    p_vs_full double,
    delta_vs_control double,
    delta_vs_control_low double,
    delta_vs_control_high double,
    p_vs_control double,
    effect double not null,  -- the difference that the verdict is about
    effect_low double,
    effect_high double,
    p_value double,
    standard_error double,
    p_adjusted double,
    verdict varchar,
    why varchar
);

create table {{ trust }}._ablation_scores (
    ablation_id integer not null,
    variant varchar not null,
    metric varchar not null,
    seed bigint not null,
    score double not null,
    control_score double,
    all_score double  -- for drop_all_but_each: without the failures of every check
);

create table {{ trust }}._ablation_checks (
    ablation_id integer not null,
    check_name varchar not null,
    failing_rows bigint,
    left_out_because varchar
);

create table {{ trust }}._ablation_flags (
    ablation_id integer not null,
    check_name varchar not null,
    row_id varchar not null,
    row_values json not null  -- the keys, or without keys the whole row
);

create table {{ trust }}._ablation_catches (
    ablation_id integer not null,
    variant varchar not null,
    check_name varchar not null,
    rows_injected bigint not null,  -- over all repeats
    rows_caught bigint not null
);

-- Each is committed as it is made, so that a stopped run can resume.
create table {{ trust }}._ablation_evaluations (
    evaluation_id varchar not null,
    model varchar not null,
    scores json not null,
    saved_at timestamp not null
);
