{# Noted when a version is stored, so that the assistant never has to read a row. #}
create table {{ trust }}._columns (
    version_id integer not null,
    position integer not null,
    column_name varchar not null,
    column_type varchar not null,
    cardinality bigint not null  -- in the reference sample
);

create table {{ trust }}._suggestions (
    version_id integer not null,
    column_name varchar not null,
    role varchar not null,  -- sensitive, proxy
    proxy_for varchar,
    reason varchar not null,
    language_model varchar not null,
    suggested_at timestamp not null
);

create table {{ trust }}._narratives (
    run_id bigint not null,
    check_id bigint not null,
    attribute varchar not null,
    narrative varchar not null,
    language_model varchar not null,
    written_at timestamp not null
);

create table {{ trust }}._proxies (
    version_id integer not null,
    attribute varchar not null,
    feature varchar not null,
    cramers_v double,
    strength varchar not null,
    row_count bigint not null,
    measured_on varchar not null,
    measured_at timestamp not null
);
