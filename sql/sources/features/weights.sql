{% import "sources/values/coding.sql" as coding %}

{% macro expression(bound) -%}
{{ coding.code(bound) }}
{%- endmacro %}

{# A missing weight is NaN here, and text that is no number is infinite. #}
{% macro survey(source, weight) %}
select
    count(*) as row_count,
    count_if(isnan(weight)) as missing,
    count_if(abs(weight) = cast('inf' as double)) as not_finite,
    count_if(weight < 0 and weight > cast('-inf' as double)) as negative,
    max(weight) as largest
from (select {{ weight }} as weight from {{ source }})
{% endmacro %}

{# For each share, the lowest value at which that share of the weight is reached. Equal weights give
   what percentile_disc does; the allowance is for rounding in the running sum. #}
{% macro quantiles(source, value, weight, shares) -%}
select
    case when count(*) > 0 then [
{% for share in shares %}
        min(case when weight_up_to >= {{ share }} * total_weight * (1 - 1e-12) then value end),
{% endfor %}
    ] end
from (
    select
        value,
        sum(weight) over (order by value) as weight_up_to,
        sum(weight) over () as total_weight
    from (
        select value, sum(weight) as weight
        from (select {{ value }} as value, {{ weight }} as weight from {{ source }})
        where not isnan(value) and weight > 0
        group by value
    )
)
{%- endmacro %}
