{% import "sources/values/coding.sql" as coding %}
{% import "models/training/split.sql" as split %}

{% macro scorable(source, bounds) %}
select * from {{ source }}
where true
{% for bound in bounds if bound.feature.limit or not bound.feature.takes_missing %}
    {% set coded = coding.code(bound) %}
    and not ({{ coding.is_refused_as_missing(bound.feature, coded) }} or {{ coding.is_refused_value(bound.feature, coded) }})
{% endfor %}
{% endmacro %}

{# In an order that is random, and the same each time. #}
{% macro shuffled(source) %}
select * exclude (_trust_place)
from (select *, md5(cast(row_number() over () as varchar)) as _trust_place from {{ source }})
order by _trust_place
{% endmacro %}

{% macro labelled(source, target) %}
select * from {{ source }} where {{ split.has_label(target) }}
{% endmacro %}

{# `held` and `fitted` give each side's columns, as `split.digest` takes them. #}
{% macro is_fitted_on(held, source, fitted) -%}
{{ split.digest(held) }} in (select {{ split.digest(fitted) }} from {{ source }})
{%- endmacro %}

{% macro overlap(holdout, held, source, fitted) %}
select
    count_if({{ is_fitted_on(held, source, fitted) }}) as shared,
    (select count(distinct {{ split.digest(fitted) }}) < count(*) / 2 from {{ source }}) as is_repetitive
from {{ holdout }}
{% endmacro %}

{% macro unshared(holdout, held, source, fitted) %}
select * from {{ holdout }} where not {{ is_fitted_on(held, source, fitted) }}
{% endmacro %}
