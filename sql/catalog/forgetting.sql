{% macro note_removal(run_id, removed, note) %}
update {{ trust }}._runs
set row_count = row_count - {{ removed }}, notes = list_append(notes, {{ note }})
where run_id = {{ run_id }}
{% endmacro %}

{% macro grids(version_id) %}
select method, feature, texts
from {{ trust }}._curves
inner join {{ trust }}._features using (version_id, position)
where version_id = {{ version_id }}
union all
select method, feature, texts from {{ trust }}._surfaces where version_id = {{ version_id }}
union all
select method, other_feature, other_texts from {{ trust }}._surfaces where version_id = {{ version_id }}
{% endmacro %}

{% macro remove_flags(ablation_id, rows) %}
delete from {{ trust }}._ablation_flags
where ablation_id = {{ ablation_id }} and row_id in (select _trust_row from {{ rows }})
{% endmacro %}
