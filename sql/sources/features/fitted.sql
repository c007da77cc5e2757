{% import "sources/values/coding.sql" as coding %}

{# One number for a row's feature values. Plain arithmetic, so it is the same in every release. #}
{% macro signature(bounds, weights) -%}
(0e0
{# In groups, since one long sum nests deeper than an engine allows. #}
{% for group in range(bounds | length) | batch(40) %}
    + (0e0
    {% for at in group %}
        + {{ weights[at] }} * coalesce(nullif(cast({{ coding.code(bounds[at]) }} as double), cast('nan' as double)), -0.7853981633974483e0)
    {% endfor %}
    )
{% endfor %}
)
{%- endmacro %}

{% macro remember(source, others, signature) %}
select {% for column in others %}{{ column | name }}, {% endfor %}{{ signature }} as _trust_signature
from {{ source }}
{% endmacro %}

{# The share of fitted rows that have a twin is the chance that a new row equals one of them. #}
{% macro equal_values(rows, fitted, signature) %}
select
    count(*) filter ({{ was_fitted(fitted, [], signature) }}) as found,
    count(*) * (
        select coalesce(sum(twins) filter (twins > 1), 0) / sum(twins)
        from (select count(*) as twins from {{ fitted }} group by _trust_signature)
    ) as by_chance
from {{ rows }}
{% endmacro %}

{# `pairs` holds SQL for each key: on the rows' side, then on the fitted side. #}
{% macro was_fitted(fitted, pairs, signature) -%}
{% if pairs %}
{ {% for ours, _ in pairs %}key{{ loop.index }}: {{ ours }}, {% endfor %}signature: {{ signature }} } in (
    select { {% for _, theirs in pairs %}key{{ loop.index }}: {{ theirs }}, {% endfor %}signature: _trust_signature }
    from {{ fitted }}
)
{% else %}
{{ signature }} in (select _trust_signature from {{ fitted }})
{% endif %}
{%- endmacro %}

{% macro shares_a_key(rows, fitted, pairs) %}
select count(*) > 0
from (select {% for ours, _ in pairs %}{{ ours }} as key{{ loop.index }}, {% endfor %} from {{ rows }}) as ours
semi join (select {% for _, theirs in pairs %}{{ theirs }} as key{{ loop.index }}, {% endfor %} from {{ fitted }}) as theirs
    on true{% for _ in pairs %} and ours.key{{ loop.index }} is not distinct from theirs.key{{ loop.index }}{% endfor +%}
{% endmacro %}

{% macro count_either(rows, first, second) %}
select count(*) from {{ rows }} where {{ first }} or {{ second }}
{% endmacro %}

{% macro without_key(fitted, key) -%}
(select * exclude ({{ key | name }}) from {{ fitted }} where {{ key | name }} is null)
{%- endmacro %}

{% macro either(first, second) -%}
(({{ first }}) or ({{ second }}))
{%- endmacro %}
