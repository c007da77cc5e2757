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
    count(*)
from {{ rows }}
group by {% if target.labels %}{{ answer(target) }}, {% endif %}{{ reason }}
{% if not loop.last %}union all{% endif +%}
{% endfor %}
{% endmacro %}
