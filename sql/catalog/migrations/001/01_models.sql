create table {{ trust }}._models (
    model varchar not null,
    owner varchar not null,
    production_version integer,
    earlier_versions integer[] not null,  -- those in production before, which `rollback` returns to
    created_at timestamp not null
);

create table {{ trust }}._versions (
    version_id integer not null,  -- names the version's row tables
    model varchar not null,
    version integer not null,
    task varchar not null,
    algorithm varchar not null,
    target varchar not null,
    positive varchar,
    threshold double,
    false_positive_cost double,
    false_negative_cost double,
    primary_metric varchar not null,
    baseline double,
    calibration varchar,
    parity_error double not null,
    path varchar not null,
    path_reason varchar,
    source varchar not null,
    keys varchar[] not null,
    time_column varchar,
    reference_rows bigint not null,
    holdout_rows bigint not null,
    model_hash varchar not null,
    recipe json not null,
    details json not null,
    details_hash varchar not null,  -- of these details and its features'
    reasons json not null,
    notes varchar[] not null,
    warnings varchar[] not null,
    created_by varchar not null,
    created_at timestamp not null
);

create table {{ trust }}._graphs (version_id integer not null, graph blob not null);

create table {{ trust }}._features (
    version_id integer not null,
    position integer not null,
    feature varchar not null,
    kind varchar not null,
    typical varchar,
    sensitivity double not null,
    details json not null
);

create table {{ trust }}._holdout_metrics (
    version_id integer not null,
    metric varchar not null,
    value double
);
