{% import "sources/values/coding.sql" as coding %}
{% import "sources/values/text.sql" as text %}

{# A number's drift bin, or a category's code: a postcode is a proxy through its rare values too. #}
{% macro level(value, feature) -%}
{% if feature.kind == "category" %}
cast({{ value }} as integer)
{% else %}
case
    when isnan({{ value }}) then -1
{% for edge, is_inside in feature.edges %}
    when {{ value }} {% if is_inside %}<={% else %}<{% endif %} {{ edge }} then {{ loop.index0 }}
{% endfor %}
    else {{ feature.edges | length }}
end
{% endif %}
{%- endmacro %}

{# Cramér's V of each feature with the attribute, with Bergsma's correction for chance. #}
{% macro ties(rows, bounds, attribute, exact) %}
with coded as (
    select {{ text.group_key(attribute, exact) }} as _trust_group, {{ coding.columns(bounds) }}
    from {{ rows }}
),
levels as (
    select
        _trust_group as group_key,
        unnest(range({{ bounds | length }})) as position,
        unnest([
{% for bound in bounds %}
            {{ level(("_f%d" % loop.index0) | name, bound.feature) }},
{% endfor %}
        ]) as level
    from coded
),
cells as (
    select position, group_key, level, cast(count(*) as double) as cell_rows
    from levels
    group by position, group_key, level
),
margins as (
    select
        *,
        sum(cell_rows) over (partition by position, group_key) as group_rows,
        sum(cell_rows) over (partition by position, level) as level_rows
    from cells
),
totals as (
    select
        position,
        sum(cell_rows) as total,
        count(distinct coalesce(group_key, '')) as group_count,
        count(distinct level) as level_count,
        sum(cell_rows * cell_rows / (group_rows * level_rows)) - 1 as phi_squared
    from margins
    group by position
),
corrected as (
    select
        *,
        greatest(0, phi_squared - (group_count - 1) * (level_count - 1) / nullif(total - 1, 0)) as tie,
        least(
            (group_count - 1) * (total - group_count), (level_count - 1) * (total - level_count)
        ) / nullif(total - 1, 0) as room
    from totals
)
select
    position,
    cast(total as bigint) as row_count,
    group_count,
    case when room > 0 then sqrt(least(1, tie / room)) end as cramers_v
from corrected
order by position
{% endmacro %}
