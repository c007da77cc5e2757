{% macro of_version(table, version_id) %}
select * exclude (version_id) from {{ table }} where version_id = {{ version_id }}
{% endmacro %}

{# `own` has the values that take the place of those in `rows`. #}
{% macro add(table, rows, version_id, own) %}
insert into {{ table }} by name
select
    {{ version_id }} as version_id,
    *{% if own %} replace ({% for column, value in own.items() %}{{ value }} as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}){% endif +%}
from ({{ rows }})
{% endmacro %}
