{# A run whose rows were scored again is left out, so that a dashboard counts each row once. #}
create or replace view {{ trust }}.reason_counts as
select
    run_id, model, version, prediction, reason_rank, feature, _reason_counts.row_count,
    raised_rows, method, units, toward
from _reason_counts
inner join _runs using (run_id)
left join _run_effects using (run_id)
where status = 'succeeded';
