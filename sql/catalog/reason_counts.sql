{% import "engines/fragments.sql" as engine %}
{% from "scoring/output.sql" import answer %}

{% macro insert(rows, run_id, target, features, reasons) %}
insert into {{ trust }}._reason_counts
{% for rank in range(1, reasons + 1) %}
{% set reason = engine.as_enum(("reason_%d" % rank) | name, features) %}
select
    {{ run_id }},
    {% if target.labels %}cast({{ answer(target) }} as varchar){% else %}null{% endif %},
    {{ rank }},
    cast({{ reason }} as varchar),
    count(*),
    count(case when {{ ("reason_%d_effect" % rank) | name }} > 0 then 1 end)
from {{ rows }}
group by {% if target.labels %}{{ answer(target) }}, {% endif %}{{ reason }}
{% if not loop.last %}union all{% endif +%}
{% endfor %}
{% endmacro %}

{% macro scales(run_ids) %}
select method, units, toward
from {{ trust }}._run_effects
inner join {{ trust }}._runs using (run_id)
where run_id in {{ run_ids }} and row_count > 0 and reasons_error is null
group by method, units, toward
order by max(run_id)
{% endmacro %}

{% macro answers(run_id) %}
select prediction, sum(row_count) as row_count
from {{ trust }}._reason_counts
where run_id = {{ run_id }} and reason_rank = 1
group by prediction
{% endmacro %}
