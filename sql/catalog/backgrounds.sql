{% macro numbers(version_id) %}
select background from {{ trust }}._backgrounds where version_id = {{ version_id }} order by background
{% endmacro %}

{% macro facts(version_id, background) %}
select source, check_effects from {{ trust }}._backgrounds
where version_id = {{ version_id }} and background = {{ background }}
{% endmacro %}

{% macro cells(version_id, background) %}
select unnest(flatten(coded_columns)) from {{ trust }}._backgrounds
where version_id = {{ version_id }} and background = {{ background }}
{% endmacro %}

{# This and `replace` take two parameters: the coded columns and the check effects, as text. #}
{% macro add(version_id, background, source, source_rows, actor, created_at) %}
insert into {{ trust }}._backgrounds
    (version_id, background, source, source_rows, actor, created_at, coded_columns, check_effects)
values (
    {{ version_id }}, {{ background }}, {{ source }}, {{ source_rows }}, {{ actor }}, {{ created_at }},
    cast(cast(? as varchar) as double[][]), cast(cast(? as varchar) as double[])
)
{% endmacro %}

{% macro replace(version_id, background) %}
update {{ trust }}._backgrounds
set
    coded_columns = cast(cast(? as varchar) as double[][]),
    check_effects = cast(cast(? as varchar) as double[])
where version_id = {{ version_id }} and background = {{ background }}
{% endmacro %}
