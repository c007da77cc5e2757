{% import "engines/fragments.sql" as engine %}
{% import "engines/tables.sql" as tables %}

{% macro is_intact(table, held) %}
select count(*) = {{ held.row_count }} and (
    {{ engine.hash_probe() }} <> {{ held.hash_probe }}
    or {{ engine.fingerprint(held.columns) }} = {{ held.fingerprint }}
)
from {{ table }}
where run_id = {{ held.run_id }}
{% endmacro %}

{% macro rows_in_output(table, columns, run_id) %}
select {{ tables.names(columns) }} from {{ table }} where run_id = {{ run_id }}
{% endmacro %}

{% macro held(output=none, only_in_output=false, run_id=none) %}
select
    run_id, model, source, row_count, as_of, as_of_first, started_at, output_schema, output_table,
    in_output, has_copy, is_pruned, column_names, column_types, fingerprint, hash_probe
from {{ trust }}._run_rows
inner join {{ trust }}._runs using (run_id)
where
{% if output is not none %}
    in_output
    and lower(output_schema) = lower({{ output.schema }})
    and lower(output_table) = lower({{ output.name }})
{% elif only_in_output %}
    in_output and not has_copy and not is_pruned
{% elif run_id is not none %}
    run_id = {{ run_id }}
{% else %}
    in_output or has_copy
{% endif %}
order by run_id
{% endmacro %}

{% macro copied() %}
select coalesce(list(run_id order by run_id), []) from {{ trust }}._run_rows where has_copy
{% endmacro %}

{% macro in_spark(mark) %}
select coalesce(list(run_id order by run_id), []) from {{ trust }}._run_rows
where starts_with(output_schema, {{ mark }}) and (in_output or has_copy)
{% endmacro %}

{# Rows that are only in the output are given only while they are as the run wrote them. #}
{% macro verified_rows(table, held) %}
{{ rows_in_output(table, held.columns, held.run_id) }}
    and (select case when ({{ is_intact(table, held) }}) then true else error({{ held.complaint }}) end)
{% endmacro %}

{# Tables are named only inside text, so dropping one never breaks an export of the database. #}
{% macro define(copied, in_spark, queries, no_rows, placeholder) %}
create or replace macro {{ trust }}.run_rows(run_id) as table
from query(replace(
    case
        when list_contains(cast({{ in_spark }} as bigint[]), cast(run_id as bigint))
            then error('The rows of run ' || run_id || ' are in Spark: in its output, or beside that in'
                || ' the table trust_run_' || run_id || '_<output>. See row_storage in trust.runs.')
        when list_contains(cast({{ copied }} as bigint[]), cast(run_id as bigint))
            then 'from ' || {{ placeholder }} || '.trust._run_' || cast(run_id as bigint)
{% for run_id, query in queries.items() %}
        when cast(run_id as bigint) = {{ run_id }} then {{ query }}
{% endfor %}
        else error(replace({{ no_rows }}, '{}', coalesce(cast(run_id as varchar), 'NULL')))
    end,
    {{ placeholder }},
    '"' || replace(current_database(), '"', '""') || '"'
))
{% endmacro %}
