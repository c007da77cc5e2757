{# The decisions of two versions on the rows that both sides have, with or without an outcome. #}

{% macro both(first, second) -%}
{{ first }} as ours inner join {{ second }} as theirs on ours.row_id = theirs.row_id
{%- endmacro %}

{% macro count_shared(first, second) %}
select count(*) from {{ both(first, second) }}
{% endmacro %}

{% macro share(condition, among, is_weighted) -%}
{% set weight %}{% if is_weighted %}ours.weight{% else %}1e0{% endif %}{% endset %}
coalesce(sum({{ weight }}) filter ({{ condition }}), 0) / nullif(sum({{ weight }}) filter ({{ among }}), 0)
{%- endmacro %}

{% macro swaps(first, second, positive, is_weighted) %}
{% set is_positive %}ours.actual = {{ positive }}{% endset %}
select
    cast(ours.predicted as integer) as prediction,
    cast(theirs.predicted as integer) as against_prediction,
    count(*) as row_count,
    count(ours.actual) as matched_rows,
    count(*) filter (ours.actual = ours.predicted) as correct_rows,
    count(*) filter (theirs.actual = theirs.predicted) as against_correct_rows,
{% if positive is none %}
    cast(null as double) as positive_rate
{% else %}
    {{ share(is_positive, "ours.actual is not null" | safe, is_weighted) }} as positive_rate
{% endif %}
from {{ both(first, second) }}
group by 1, 2
order by 1, 2
{% endmacro %}

{# `same` has the second side's position for each of the first's labels, or is none if either side
   makes no decisions. `favourable` has each side's position for that label, or is none. #}
{% macro by_segment(first, second, segments, same, favourable, is_weighted) %}
select
    segment,
    count(*) as scored_rows,
{% if same %}
    count(*) filter ({{ same }}[cast(ours.predicted as integer) + 1] <> theirs.predicted) as changed_rows,
{% else %}
    cast(null as bigint) as changed_rows,
{% endif %}
{% if same and favourable %}
    {% set is_ours %}ours.predicted = {{ favourable[0] }}{% endset %}
    {% set is_theirs %}theirs.predicted = {{ favourable[1] }}{% endset %}
    {{ share(is_ours, true, is_weighted) }} as selection_rate,
    {{ share(is_theirs, true, is_weighted) }} as against_selection_rate
{% else %}
    cast(null as double) as selection_rate,
    cast(null as double) as against_selection_rate
{% endif %}
from {{ both(first, second) }}
inner join {{ segments }} as segments on ours.row_id = segments.row_id
group by segment
order by min(position), segment
{% endmacro %}
