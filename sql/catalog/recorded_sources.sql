{% macro of_models(table, model) -%}
{% if model is none %}true
{%- elif table == "_backgrounds" %}version_id in (select version_id from {{ trust }}._versions where model = {{ model }})
{%- elif table == "_evaluations" %}run_id in (select run_id from {{ trust }}._runs where model = {{ model }})
{%- else %}model = {{ model }}
{%- endif %}
{%- endmacro %}

{% macro text(place) -%}
{% if place.key %}({{ place.column | name }} ->> {{ place.key }}){% else %}{{ place.column | name }}{% endif %}
{%- endmacro %}

{% macro recorded(place, model) %}
select {{ text(place) }} as source, count(*) as row_count
from {{ trust }}.{{ place.table | name }}
where {{ text(place) }} is not null and {{ of_models(place.table, model) }}
group by 1
{% endmacro %}

{% macro rewrite(place, model, old, new) %}
update {{ trust }}.{{ place.table | name }}
set {{ place.column | name }} =
{% if place.key %}
    json_merge_patch({{ place.column | name }}, json_object({{ place.key }}, {{ new }}))
{% else %}
    {{ new }}
{% endif %}
where {{ text(place) }} = {{ old }} and {{ of_models(place.table, model) }}
{% endmacro %}

{% macro rewrite_in_notes(table, old, new) %}
update {{ trust }}.{{ table | name }}
set notes = list_transform(notes, lambda note: replace(note, {{ old }}, {{ new }}))
where contains(array_to_string(notes, ' '), {{ old }})
{% endmacro %}

{# A retraining with no source of its own reads the production version's, and always its holdout. #}
{% macro in_use() %}
with retrained as (
    select model, source, recipe ->> 'holdout' as holdout, arguments
    from {{ trust }}._schedules
    inner join {{ trust }}._models using (model)
    inner join {{ trust }}._versions using (model)
    where job = 'retrain' and version = production_version
),
uses as (
    select 'set_outcomes' as operation, model, definition ->> 'source' as source from {{ trust }}._outcome_sources
    union all
    select 'schedule', model, arguments ->> 'source' from {{ trust }}._schedules
    union all
    select 'train', model, source from retrained where (arguments ->> 'source') is null
    union all
    select 'train', model, holdout from retrained
)
select distinct * from uses where source is not null order by all
{% endmacro %}

{# The catalog's own tables. Those that keep rows have a number or a hash in their names. #}
{% macro text_columns(database) %}
select table_name, column_name
from duckdb_columns()
where database_name = {{ database }}
    and schema_name = 'trust'
    and regexp_full_match(table_name, '_[a-z_]+')
    and table_name <> '_ablation_flags'
    and regexp_matches(data_type, 'VARCHAR|JSON')
order by table_name, column_index
{% endmacro %}

{% macro texts(table, column) %}
select distinct cast({{ column | name }} as varchar) as text
from {{ trust }}.{{ table | name }}
where {{ column | name }} is not null
{% endmacro %}
