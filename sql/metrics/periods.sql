{% macro days(rows, moment) %}
select cast({{ moment }} as date) as day, count(*) as row_count, min({{ moment }}) as first, max({{ moment }}) as last
from {{ rows }}
group by 1
order by 1
{% endmacro %}

{# The first day of a row's period, or NULL before `since`. #}
{% macro start(unit, moment, since) -%}
{% set start %}cast(date_trunc({{ unit }}, {{ moment }}) as date){% endset %}
{% if since %}case when {{ start }} >= {{ since }} then {{ start }} end{% else %}{{ start }}{% endif %}
{%- endmacro %}

{% macro is_in(start, period) -%}
{{ start }} = {{ period }}
{%- endmacro %}

{# The cases that are evidence: those of the latest periods, without the baseline's own rows. #}
{% macro evidence(cases, most) -%}
(
    select * from {{ cases }}
    where not is_baseline and (own_period is null or own_period in (
        select distinct own_period from {{ cases }} where not is_baseline order by own_period desc limit {{ most }}
    ))
)
{%- endmacro %}

{% macro holds(condition) -%}
coalesce({{ condition }}, false)
{%- endmacro %}
