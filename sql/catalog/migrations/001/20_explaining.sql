{# The rows that SHAP compares with. A version's first is a sample of its reference. #}
create table {{ trust }}._backgrounds (
    version_id integer not null,
    background integer not null,
    source varchar not null,
    source_rows bigint not null,
    coded_rows double[][] not null,
    actor varchar not null,
    created_at timestamp not null
);

create table {{ trust }}._explanations (
    version_id integer not null,
    method varchar not null,
    status varchar not null,  -- measured, not measured
    sample varchar,  -- holdout, reference
    row_count bigint not null,
    repeats integer,
    units varchar,
    background integer,
    base_values double[],
    standard_error double,
    notes varchar[] not null,
    measured_at timestamp not null
);

create table {{ trust }}._importance (
    version_id integer not null,
    method varchar not null,
    position integer not null,
    importance double not null,
    spread double
);

{# The lists run along the curve. #}
create table {{ trust }}._curves (
    version_id integer not null,
    method varchar not null,
    position integer not null,
    label varchar,
    texts varchar[] not null,
    numbers double[],
    effects double[] not null,
    row_counts bigint[] not null,
    individual double[][] not null,  -- by row, then along the curve
    correlated_with varchar,
    correlation double
);

create table {{ trust }}._interactions (
    version_id integer not null,
    method varchar not null,
    feature varchar not null,
    other_feature varchar not null,
    h double not null,
    strength double not null,
    strength_rank integer not null
);

create table {{ trust }}._surfaces (
    version_id integer not null,
    method varchar not null,
    feature varchar not null,
    other_feature varchar not null,
    label varchar,
    texts varchar[] not null,
    other_texts varchar[] not null,
    effects double[][] not null
);
