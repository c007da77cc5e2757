{# The dbt node that makes each model's versions, and the default schema of its target. #}
create table {{ trust }}._dbt_models (
    model varchar not null,
    node_schema varchar not null,
    node_name varchar not null,
    target_schema varchar not null
);

{# The inputs with which a node last registered a version or set its reasons. #}
create table {{ trust }}._dbt_steps (
    model varchar not null,
    version integer not null,
    step varchar not null,
    digest varchar not null
);
