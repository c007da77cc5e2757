{% import "metrics/cases.sql" as rule %}
{% import "sources/features/weights.sql" as weights %}

{% macro count_at(cases, positive, thresholds, lower_is_positive, is_weighted) %}
with decided as (
    select
        threshold,
        actual = {{ positive }} as is_actual,
        {{ rule.is_positive("given_score" | name, "threshold" | name, lower_is_positive) }} as is_predicted,
        {% if is_weighted %}weight{% else %}cast(null as double) as weight{% endif +%}
    from {{ cases }}, (select unnest({{ thresholds }}) as threshold)
)
select
    threshold,
    count_if(is_actual and is_predicted) as true_positives,
    count_if(not is_actual and is_predicted) as false_positives,
    count_if(is_actual and not is_predicted) as false_negatives,
    count_if(not is_actual and not is_predicted) as true_negatives,
    sum(weight * cast(is_actual and is_predicted as integer)) as true_positive_weight,
    sum(weight * cast(not is_actual and is_predicted as integer)) as false_positive_weight,
    sum(weight * cast(is_actual and not is_predicted as integer)) as false_negative_weight
from decided
group by threshold
order by threshold
{% endmacro %}

{% macro scores_of_classes(cases, is_weighted) %}
{% set weight %}{% if is_weighted %}sum(weight){% else %}count(*){% endif %}{% endset %}
select
    actual,
    {{ weight }} / sum({{ weight }}) over () as share,
    percentile_disc([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]) within group (order by given_score) as scores
from {{ cases }}
group by actual
{% endmacro %}

{% macro score_quantiles(cases, shares, is_weighted) %}
{{ weights.quantiles(cases, "given_score" | name, "weight" | name if is_weighted else 1, shares) }}
{% endmacro %}
