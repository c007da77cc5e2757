create table {{ trust }}._causes (
    cause_id bigint not null,
    model varchar not null,
    version integer not null,  -- 0 for a job that failed
    kind varchar not null,  -- drift, decay, fairness, promotion, failure
    feature varchar not null,  -- or the attribute, or the job; empty if there is none
    run_id bigint not null,  -- the latest that has been heard on it
    message varchar not null,
    opened_at timestamp not null,
    recovered_at timestamp,
    delivered_at timestamp,
    delivered_to varchar[] not null default [],  -- digests of the addresses that have it
    attempts integer not null default 0
);

create table {{ trust }}._sweeps (
    run_id bigint not null,
    swept_at timestamp not null,
    outcome varchar not null  -- measured, failed, expired
);

create table {{ trust }}._schedules (
    name varchar not null,
    model varchar not null,
    job varchar not null,
    every varchar not null,
    arguments json not null,
    due_at timestamp not null,
    last_run_at timestamp,
    created_by varchar not null
);

{# When each SQL job last finished, so that one which waited for it does not do it again. #}
create table {{ trust }}._jobs (job_hash varchar not null, finished_at timestamp not null, alerts varchar[] not null);
