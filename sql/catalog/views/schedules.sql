create or replace view {{ trust }}.schedules as
select name, model, job, every, arguments, due_at, last_run_at, created_by from _schedules;
