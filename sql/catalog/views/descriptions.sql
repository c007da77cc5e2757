create or replace view {{ trust }}.descriptions as
select model, version, part, text, written_by, written_at from _descriptions;
