{% macro of_version(table, version_id) %}
select * exclude (version_id) from {{ table }} where version_id = {{ version_id }}
{% endmacro %}

{# The version's own words for each part, or else the model's. #}
{% macro descriptions(model, version) %}
select * exclude (model, version)
from {{ trust }}._descriptions
where model = {{ model }} and coalesce(version, {{ version }}) = {{ version }}
qualify row_number() over (partition by part order by version nulls last) = 1
order by part
{% endmacro %}

{% macro add_descriptions(rows, model, version) %}
insert into {{ trust }}._descriptions by name
select {{ model }} as model, {{ version }} as version, * from ({{ rows }})
{% endmacro %}

{# `own` has the values that take the place of those in `rows`. #}
{% macro add(table, rows, version_id, own) %}
insert into {{ table }} by name
select
    {{ version_id }} as version_id,
    *{% if own %} replace ({% for column, value in own.items() %}{{ value }} as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}){% endif +%}
from ({{ rows }})
{% endmacro %}
