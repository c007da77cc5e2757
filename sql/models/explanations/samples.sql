{% import "sources/values/coding.sql" as coding %}

{# Coded rows at random, and the same ones whatever order the source is in. #}
{% macro coded(source, bounds, limit) %}
with _trust_coded as ({{ coding.coded(source, bounds) }}),
_trust_numbered as (
    select
        *,
        row_number() over (order by {% for bound in bounds %}_f{{ loop.index0 }}{% if not loop.last %}, {% endif %}{% endfor %})
            as _trust_row
    from _trust_coded
)
select {% for bound in bounds %}_f{{ loop.index0 }}{% if not loop.last %}, {% endif %}{% endfor +%}
from _trust_numbered
order by md5(cast(_trust_row as varchar))
limit {{ limit }}
{% endmacro %}

{% macro threads() %}
select current_setting('threads')
{% endmacro %}
