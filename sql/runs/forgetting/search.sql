{% import "engines/tables.sql" as tables %}
{% import "sources/features/keys.sql" as key %}

{% macro numbered(source, keys) %}
select row_number() over () as _trust_number, *
from (select distinct {{ tables.names(keys) }} from {{ source }})
{% endmacro %}

{% macro as_texts(wanted, keys) %}
select {% for column in keys %}{{ key.as_text(column) }} as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
from {{ wanted }}
{% endmacro %}

{# `pairs` holds SQL for each key: in the place that is searched, then among the wanted keys. #}
{% macro is_wanted(wanted, pairs) -%}
exists (
    select 1
    from (select {% for _, theirs in pairs %}{{ theirs }} as _trust_key{{ loop.index }}{% if not loop.last %}, {% endif %}{% endfor %} from {{ wanted }})
    where true{% for ours, _ in pairs %} and _trust_key{{ loop.index }} = {{ ours }}{% endfor +%}
)
{%- endmacro %}

{% macro numbers_found(wanted, rows, pairs) %}
select _trust_number from {{ wanted }} where {{ is_wanted(rows, pairs | map("reverse") | map("list") | list) }}
{% endmacro %}

{% macro matching(rows, condition) -%}
(select * from {{ rows }} where {{ condition }})
{%- endmacro %}

{% macro remove(table, condition) %}
delete from {{ table }} where {{ condition }}
{% endmacro %}

{% macro in_runs(run_ids) -%}
run_id in ({% for run_id in run_ids %}{{ run_id }}{% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}

{% macro rows_by_run(rows) %}
select run_id, count(*) as row_count from {{ rows }} group by run_id
{% endmacro %}

{% macro runs_in(table) %}
select distinct run_id from {{ table }}
{% endmacro %}

{% macro both(first, second) -%}
{{ first }} and {{ second }}
{%- endmacro %}

{% macro flag_shapes() %}
select ablation_id, model, json_group_structure(row_values) as shape
from {{ trust }}.ablation_flags
group by ablation_id, model
order by ablation_id
{% endmacro %}

{% macro flagged_rows(ablation_id, shape) %}
select row_id as _trust_row, unnest(from_json(row_values, {{ shape }}))
from {{ trust }}.ablation_flags
where ablation_id = {{ ablation_id }}
{% endmacro %}

{% macro first(table, count) -%}
({{ tables.first_rows(table, count) }})
{%- endmacro %}

{# A run's groups and segments whose rows are all among those removed. #}
{% macro emptied_groups(run_id, rows) %}
with measured as (
    select group_value as name, row_count from {{ trust }}.fairness_history where run_id = {{ run_id }}
    union
    select segment, sum(row_count) from (
        select distinct period, segment, row_count from {{ trust }}.drift_slices where run_id = {{ run_id }}
    ) group by segment
    union
    select segment, sum(scored_rows) from (
        select distinct period, segment, scored_rows from {{ trust }}.evaluation_slices where run_id = {{ run_id }}
    ) group by segment
),
removed as (
    select lower(trim(value)) as value, count(*) as row_count
    from (unpivot (select cast(columns(*) as varchar) from {{ rows }}) on columns(*) into name title value value)
    group by title, 1
)
select distinct name
from measured
inner join removed on value = lower(trim(name)) and removed.row_count >= measured.row_count
order by name
{% endmacro %}
