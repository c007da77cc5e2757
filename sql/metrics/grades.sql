{% import "sources/features/slices.sql" as slices %}

{# A case's grade, from `first` for the lowest scores. `edges` are as in `Feature`. Each test halves them. #}
{% macro by_score(edges, first=1) -%}
{% if edges %}
{% set half = edges | length // 2 %}
case
    when score {% if edges[half][1] %}<={% else %}<{% endif %} {{ edges[half][0] }} then {{ by_score(edges[:half], first) }}
    else {{ by_score(edges[half + 1:], first + half + 1) }}
end
{%- else %}{{ first }}{% endif %}
{%- endmacro %}

{% macro with_grade(cases, grade) -%}
(select *, {{ grade }} as grade from {{ cases }})
{%- endmacro %}

{% macro by_column(column, missing) -%}
coalesce({{ slices.segment(column) }}, {{ missing }})
{%- endmacro %}

{% macro count_values(rows, column) %}
select count(distinct {{ column | name }}) from {{ rows }}
{% endmacro %}

{# Each key's grade in one run: its latest, if the rows have times of their own. #}
{% macro by_key(side) %}
{% set keys %}{% for _ in side.keys %}key{{ loop.index }}{% if not loop.last %}, {% endif %}{% endfor %}{% endset %}
select
    {{ keys }},
    min(grade) as grade,
    max(grade) as other_grade,
    avg(score) as score,
    {% if side.is_weighted %}avg(weight){% else %}1e0{% endif %} as weight
from (
    select *, {{ side.grading.expression }} as grade from (
        select
{% for key in side.keys %}
            {{ key }} as key{{ loop.index }},
{% endfor %}
{% for column, expression in side.grading.carried.items() %}
            {{ expression }} as {{ column | name }},
{% endfor %}
            {{ side.as_of }} as _trust_at,
            {{ side.cases.columns }}
        from {{ side.cases.rows.table }}
    )
    where true{% for _ in side.keys %} and key{{ loop.index }} is not null{% endfor +%}
{% if side.as_of is not none %}
    qualify rank() over (partition by {{ keys }} order by _trust_at desc) = 1
{% endif %}
)
group by {{ keys }}
{% endmacro %}

{% macro migration(earlier, later) %}
with earlier as ({{ by_key(earlier) }}),
later as ({{ by_key(later) }})
select
    earlier.grade as from_grade,
    later.grade as to_grade,
    count(*) as row_count,
    sum(earlier.weight) as weight,
    sum(earlier.score) as from_scores,
    sum(later.score) as to_scores,
    count(*) filter (earlier.grade <> earlier.other_grade or later.grade <> later.other_grade) as conflicts
from earlier
full join later
    on {% for _ in later.keys %}earlier.key{{ loop.index }} = later.key{{ loop.index }}{% if not loop.last %} and {% endif %}{% endfor +%}
group by 1, 2
{% endmacro %}
