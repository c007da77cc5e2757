{% set history %}
select
    run_id, model, version, _fairness.* exclude (run_id, position),
    check_id = max(check_id) over (partition by run_id) as is_latest
from _fairness
inner join _runs using (run_id)
order by check_id, position
{% endset %}

create or replace view {{ trust }}.fairness_history as {{ history }};

create or replace view {{ trust }}.fairness as
select * exclude (is_latest) from ({{ history }}) where is_latest;

create or replace view {{ trust }}.fairness_gaps as
select run_id, model, version, _fairness_gaps.* exclude (check_id), measured_at
from _fairness_gaps
inner join (select distinct check_id, run_id, model, version, measured_at from ({{ history }}) where is_latest) using (check_id);
