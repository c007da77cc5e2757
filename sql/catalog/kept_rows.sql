{% import "engines/fragments.sql" as engine %}
{% import "engines/tables.sql" as tables %}

{% macro of_run(table, run_id, columns) %}
select {{ tables.names(columns) }} from {{ table }} where run_id = {{ run_id }}
{% endmacro %}

{# Naming the compression saves DuckDB from trying each kind. The `computed` columns use all their
   bits, and the `constant` ones hold one value for a whole run. #}
{% macro create(table, columns, computed, constant) %}
create table {{ table }} (
{% for column, type in columns.items() %}
    {{ column | name }} {{ type }}{% if column in computed %} using compression uncompressed{% elif column in constant %} using compression rle{% endif %}{% if not loop.last %},{% endif +%}
{% endfor %}
)
{% endmacro %}

{# The table that holds other runs with the same columns as this one, or NULL. #}
{% macro shared_table(run_id, prefix) %}
select max(other.copy_table)
from {{ trust }}._run_rows as run
inner join {{ trust }}._run_rows as other using (column_names, column_types)
where run.run_id = {{ run_id }} and starts_with(other.copy_table, {{ prefix }})
{% endmacro %}

{% macro delete(table, run_ids) %}
delete from {{ table }} where run_id in (select unnest({{ run_ids }}))
{% endmacro %}

{% macro mark_pruned(run_ids) %}
update {{ trust }}._run_rows
set copy_schema = null, copy_table = null, is_pruned = true
where run_id in (select unnest({{ run_ids }}))
{% endmacro %}

{% macro copies() %}
select copy_table, list(run_id order by run_id) as run_ids
from {{ trust }}._run_rows
where copy_schema = 'trust'
group by copy_table
order by copy_table
{% endmacro %}

{% macro in_spark(mark) %}
select coalesce(list(run_id order by run_id), []) from {{ trust }}._run_rows
where starts_with(copy_schema, {{ mark }}) or (in_output and starts_with(output_schema, {{ mark }}))
{% endmacro %}

{# Rows that are only in the output are given only while they are as the run wrote them. #}
{% macro verified_rows(table, run) %}
{{ of_run(table, run.run_id, run.columns) }}
    and (
        select case
            when count(*) = {{ run.fingerprint.row_count }} and (
                {{ engine.hash_probe() }} <> {{ run.fingerprint.hash_probe }}
                or {{ engine.fingerprint(run.columns) }} = {{ run.fingerprint.digest }}
            ) then true
            else error({{ run.lost_message }})
        end
        from {{ table }}
        where run_id = {{ run.run_id }}
    )
{% endmacro %}

{# DuckDB does not tell a macro which database it is in. So the macro carries a `revision`, and uses
   the database that has the same one. json_serialize_plan binds a query and returns its error, if
   any, as text, so this is false for a database that is not attached or has no catalog. #}
{% macro has_revision(database, macro, revision) -%}
contains(json_serialize_plan('select ' || {{ database }} || '.trust.' || {{ macro }} || '()'), {{ revision }})
{%- endmacro %}

{% macro quoted(name) -%}
'"' || replace({{ name }}, '"', '""') || '"'
{%- endmacro %}

{% macro current_database() -%}
{{ quoted("current_database()" | safe) }}
{%- endmacro %}

{# Tables are named only inside text, so dropping one never breaks an export of the database.
   Without the cast, a CASE that has only errors would be a NULL and would never be evaluated. #}
{% macro define(copies, in_spark, queries, no_rows, placeholder, database, revision) %}
create or replace macro {{ trust }}._kept_rows_revision() as {{ revision }};
create or replace macro {{ trust }}.run_rows(run_id) as table
from query(replace(
    cast(case
        when list_contains(cast({{ in_spark }} as bigint[]), cast(run_id as bigint))
            then error('The rows of run ' || run_id || ' are in Spark: in its output, or in the table'
                || ' trust_run_' || run_id || '_<output>. See row_storage in trust.runs.')
{% for copy in copies %}
        when list_contains({{ copy.run_ids }}, cast(run_id as bigint))
            then 'from ' || {{ placeholder }} || '.trust.' || {{ copy.copy_table }}
                || ' where run_id = ' || cast(run_id as bigint)
{% endfor %}
{% for run_id, query in queries.items() %}
        when cast(run_id as bigint) = {{ run_id }} then {{ query }}
{% endfor %}
        else error(replace({{ no_rows }}, '{}', coalesce(cast(run_id as varchar), 'NULL')))
    end as varchar),
    {{ placeholder }},
    case
        when {{ has_revision(current_database(), "_kept_rows_revision", revision) }} then {{ current_database() }}
        when {{ has_revision(database, "_kept_rows_revision", revision) }} then {{ database }}
        else error('This trust.run_rows belongs to an attached database that was last written under'
            || ' the name ' || {{ database }} || '. Make it the current database first, with USE.')
    end
))
{% endmacro %}
