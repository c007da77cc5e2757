{# Sets of training rows. Each is a table, or a query in brackets, of `_trust_position`. #}
{% import "engines/tables.sql" as tables %}

{% macro column(column) %}{{ column | name }}{% endmacro %}

{% macro values_of(rows, alias, expression) %}
(select {{ expression }} as value from {{ rows }} as {{ alias | name }})
{% endmacro %}

{% macro scoped(passes, scope) %}
case when {{ scope }} then {{ passes }} end
{% endmacro %}

{# Rows with no value to order by come last, whichever copy is kept. #}
{% macro is_kept_copy(columns, null_passes, scope, keep, order) %}
(
{% for column in columns if null_passes %}{{ column | name }} is null or {% endfor %}
{% if keep == "none" %}count(*){% else %}row_number(){% endif %} over (
    partition by {{ tables.names(columns) }}{% if scope %}, {{ scope }}{% endif +%}
    {% if keep != "none" %}
    order by
        {% for column, is_descending in order %}
        {{ column | name }}{% if is_descending != (keep == "last") %} desc{% endif %} nulls last,
        {% endfor %}
        _trust_order{% if keep == "last" %} desc{% endif +%}
    {% endif %}
) = 1
)
{% endmacro %}

{# As in a CHECK constraint, NULL passes. #}
{% macro failures(rows, alias, passes) %}
select _trust_position
from (select _trust_position, {{ passes }} as passes from {{ rows }} as {{ alias | name }})
where not passes
{% endmacro %}

{% macro union_of(sets) %}
(
{% for chosen in sets %}
    {% if not loop.first %}union all {% endif %}select _trust_position from {{ chosen }}
{% else %}
    select cast(0 as bigint) as _trust_position where false
{% endfor %}
)
{% endmacro %}

{% macro positions(chosen) %}
select _trust_position from {{ chosen }}
{% endmacro %}

{% macro groups(rows, column, limit) %}
select cast(found as varchar) as value
from (select distinct {{ column | name }} as found from {{ rows }})
order by found nulls last
limit {{ limit }}
{% endmacro %}

{% macro in_group(rows, column, text, sql_type) %}
select _trust_position from {{ rows }}
where {{ column | name }} is not distinct from cast({{ text }} as {{ sql_type }})
{% endmacro %}

{# A row with no score is never among the worst. Ties fall in the order of the ids. #}
{% macro scores(rows, alias, score, is_low) %}
with scored as (
    select _trust_position, cast(cast({{ score }} as varchar) as double) as score
    from {{ rows }} as {{ alias | name }}
)
select *, row_number() over (order by score{% if not is_low %} desc{% endif %}, _trust_position) as place
from scored
where not isnan(score)
{% endmacro %}

{% macro worst(scores, count) %}
(select _trust_position from {{ scores }} where place <= {{ count }})
{% endmacro %}

{% macro beyond(scores, cutoff, is_low) %}
(select _trust_position from {{ scores }} where score {% if is_low %}<{% else %}>{% endif %} {{ cutoff }})
{% endmacro %}

{# From 0 to 1, and the same for the same row, seed and purpose. #}
{% macro random_number(seed, purpose) -%}
(cast('0x' || substr(md5(_trust_row || {{ purpose }} || {{ seed }}), 1, 13) as bigint) / 4503599627370496e0)
{%- endmacro %}

{# One random order of each stratum. #}
{% macro draws(rows, seed) %}
select
    _trust_position,
    _trust_stratum as stratum,
    row_number() over (
        partition by _trust_stratum order by {{ random_number(seed, "control") }}, _trust_position
    ) as place
from {{ rows }}
{% endmacro %}

{# Outside `base`, as many rows of each stratum as `like` has there. #}
{% macro drawn(draws, like, base) %}
(
    with candidates as (
    {% if base %}
        select _trust_position, stratum, row_number() over (partition by stratum order by place) as place
        from {{ draws }}
        where _trust_position not in ({{ positions(base) }})
    {% else %}
        select * from {{ draws }}
    {% endif %}
    ),
    wanted as (
        select stratum, count(*) as row_count
        from candidates
        where _trust_position in ({{ positions(like) }})
        group by stratum
    )
    select _trust_position from candidates inner join wanted using (stratum) where place <= row_count
)
{% endmacro %}

{% macro numbered(draws, chosen, by) %}
select _trust_position, stratum, row_number() over (partition by stratum order by {{ by | name }}) as number
from {{ draws }}
where _trust_position in ({{ positions(chosen) }})
{% endmacro %}

{# Pairs each row `within` with one of `onto`, and gives the partners of those `chosen`. #}
{% macro moved(chosen, within, onto, draws) %}
(
    select partners._trust_position
    from ({{ numbered(draws, within, "_trust_position") }}) as originals
    inner join ({{ numbered(draws, onto, "place") }}) as partners using (stratum, number)
    where originals._trust_position in ({{ positions(chosen) }})
)
{% endmacro %}
