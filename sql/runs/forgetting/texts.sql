{# The catalog's own tables. Those that keep rows are named after a run, a version or a model. #}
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

{% macro different(table, column) %}
select distinct cast({{ column | name }} as varchar) as text from {{ table }} where {{ column | name }} is not null
{% endmacro %}

{% macro replace_in_notes(table, old, new) %}
update {{ table }}
set notes = list_transform(notes, lambda note: replace(note, {{ old }}, {{ new }}))
where contains(array_to_string(notes, ' '), {{ old }})
{% endmacro %}
