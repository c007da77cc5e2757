{% import "sources/values/coding.sql" as coding %}

{# In each period, the least hash of a case in each of the buckets that the hashes fall into. #}
{% macro least_hashes(rows, keys, output, period, buckets) %}
with hashed as (
    select
        {{ period }} as period,
        hash(
            {% for key in keys %}{{ key | name }}, {% endfor +%}
            0{% if output %}{% for edge, _ in output.feature.edges %} + cast({{ coding.code(output) }} > {{ edge }} as integer){% endfor %}{% endif +%}
        ) as case_hash
    from {{ rows }}
)
select period, min(case_hash) as least_hash
from hashed
group by period, case_hash % {{ buckets }}
{% endmacro %}
