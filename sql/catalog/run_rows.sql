{% macro read(run_id, output, even_if_removed, only_in_output) %}
select _run_rows.*, model, source, row_count, as_of, as_of_first, as_of_column, started_at
from {{ trust }}._run_rows
inner join {{ trust }}._runs using (run_id)
where
{% if output is not none %}
    (in_output or {{ even_if_removed }})
    and lower(output_database) is not distinct from lower(cast({{ output["database"] }} as varchar))
    and lower(output_schema) = lower({{ output["schema"] }})
    and lower(output_table) = lower({{ output["name"] }})
{% elif only_in_output %}
    in_output and copy_table is null and not is_pruned
{% elif run_id is not none %}
    run_id = {{ run_id }}
{% else %}
    in_output or is_output_missing or copy_table is not null
{% endif %}
order by run_id
{% endmacro %}

{% macro attached_streams() %}
select model, output_database as "database", output_schema as "schema", output_table as "name"
from {{ trust }}._streams
inner join {{ trust }}._run_rows using (run_id)
where output_database is not null
order by all
{% endmacro %}

{% macro add_note(run_id, note) %}
update {{ trust }}._runs set notes = list_append(notes, {{ note }}) where run_id = {{ run_id }}
{% endmacro %}
