{% import "sources/values/coding.sql" as coding %}
{% import "engines/fragments.sql" as engine %}

{# The first column whose values would change on the way into the output's type for it. #}
{% macro lossy_column(source, conversions) %}
select case
{% for column, (type, wanted) in conversions.items() %}
    when bool_or(
        try_cast(try_cast({{ column | name }} as {{ wanted }}) as {{ type }}) is distinct from {{ column | name }}
    ) then {{ column }}
{% endfor %}
end
from {{ source }}
{% endmacro %}

{% macro clear(output, run_id, columns) %}
update {{ output }}
set {% for column in columns %}{{ column | name }} = null{% if not loop.last %}, {% endif %}{% endfor +%}
where run_id = {{ run_id }}
{% endmacro %}

{# An ENUM is quicker to group by than text. #}
{% macro answer(target) -%}
{% if target.sql_type == "VARCHAR" %}{{ engine.as_enum("prediction" | name, target.labels) }}{% else %}prediction{% endif %}
{%- endmacro %}

{# For each answer given: its rows, and how many of them hold each feature's typical value. #}
{% macro at_typical(rows, target, bounds, typical) %}
select
    {% if target.labels %}cast({{ answer(target) }} as varchar){% else %}null{% endif %} as label,
    count(*) as row_count,
    [
{% for bound in bounds %}
        count_if({{ coding.code(bound) }} = {{ typical[loop.index0] }}),
{% endfor %}
    ] as typical_rows
from {{ rows }}
{% if target.labels %}group by {{ answer(target) }} order by {{ answer(target) }}{% endif %}
{% endmacro %}

{% macro of_run(output, run_id) -%}
(select * from {{ output }} where run_id = {{ run_id }})
{%- endmacro %}

{# How many of an output's rows none of these runs wrote. #}
{% macro other_rows(output, run_ids) %}
select count(*) from {{ output }}
where run_id is null or run_id not in ({% for run_id in run_ids %}{{ run_id }}{% if not loop.last %}, {% endif %}{% endfor %})
{% endmacro %}
