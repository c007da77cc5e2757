{% for part in ["suggestions", "proxies"] %}
create or replace view {{ trust }}.{{ part | name }} as
select model, version, part.* exclude (version_id)
from {{ ("_" + part) | name }} as part
inner join _versions using (version_id);
{% endfor %}

{# Words about figures that a later check has replaced are not shown. #}
create or replace view {{ trust }}.fairness_narratives as
select run_id, model, version, _narratives.* exclude (run_id)
from _narratives
inner join _runs using (run_id)
where check_id in (select max(check_id) from _fairness group by run_id);
