{# One grouping for all the columns: a `count(distinct)` for each takes far longer on a wide table. #}
{% macro cardinalities(rows, columns) %}
with cells as (
    select
        unnest(range({{ columns | length }})) as position,
        unnest([
        {% for column in columns %}
            case when {{ column | name }} is not null then hash({{ column | name }}) end,
        {% endfor %}
        ]) as value
    from {{ rows }}
)
select list(different order by position)
from (select position, count(distinct value) as different from cells group by position)
{% endmacro %}
