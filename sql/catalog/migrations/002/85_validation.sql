alter table {{ trust }}._evaluation_metrics add column value_low double;
alter table {{ trust }}._evaluation_metrics add column value_high double;

{# The user's grades. Both are NULL where the baseline's deciles were used. #}
alter table {{ trust }}._evaluations add column grade_cuts double[];
alter table {{ trust }}._evaluations add column grade_column varchar;

{# The whole run and each slice also have a row with no grade, for all of their grades together. #}
create table {{ trust }}._grades (
    evaluation_id bigint not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    position integer,
    grade varchar,
    score_range varchar,
    row_count bigint not null,
    weight double,
    expected double,
    observed double not null,
    p_value double,
    status varchar not null,
    lift double,
    cumulative_share double,
    cumulative_gain double
);

create table {{ trust }}._grade_migrations (
    run_id bigint not null,
    from_run_id bigint not null,
    grade_cuts double[],
    grade_column varchar,
    from_position integer,
    from_grade varchar,  -- NULL for keys that only the later run has
    to_position integer,
    to_grade varchar,  -- NULL for keys that only the earlier run has
    row_count bigint not null,
    share double,
    measured_at timestamp not null
);

alter table {{ trust }}._fairness add column is_control boolean;
alter table {{ trust }}._fairness add column decision_column varchar;
alter table {{ trust }}._fairness add column model_selection_rate double;
alter table {{ trust }}._fairness add column overrides_in_favour bigint;
alter table {{ trust }}._fairness add column overrides_against bigint;
alter table {{ trust }}._fairness add column override_rate double;
alter table {{ trust }}._fairness add column override_rate_low double;
alter table {{ trust }}._fairness add column override_rate_high double;

create table {{ trust }}._descriptions (
    model varchar not null,
    version integer,  -- NULL for every version that has no words of its own
    part varchar not null,  -- purpose, limitations
    text varchar not null,
    written_by varchar not null,
    written_at timestamp not null
);
