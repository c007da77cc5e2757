create or replace view {{ trust }}.causes as
select
    cause_id, model, nullif(version, 0) as version, kind, nullif(feature, '') as feature, message,
    recovered_at is null as is_open, opened_at, recovered_at, delivered_at, attempts
from _causes;

create or replace view {{ trust }}.schedules as
select name, model, job, every, arguments, due_at, last_run_at, created_by from _schedules;
