{% macro count_at(cases, positive, thresholds) %}
with totals as (
    select
        count(*) filter (actual = {{ positive }}) as positives,
        count(*) filter (actual <> {{ positive }}) as negatives,
        [
{% for threshold in thresholds %}
            {
                'threshold': {{ threshold }},
                'true_positives': count(*) filter (score >= {{ threshold }} and actual = {{ positive }}),
                'false_positives': count(*) filter (score >= {{ threshold }} and actual <> {{ positive }})
            },
{% endfor %}
        ] as lines
    from {{ cases }}
)
select
    threshold,
    true_positives,
    false_positives,
    positives - true_positives as false_negatives,
    negatives - false_positives as true_negatives
from (select positives, negatives, unnest(lines, recursive := true) from totals)
{% endmacro %}

{% macro scores_of_classes(cases) %}
select
    actual,
    count(*) / sum(count(*)) over () as share,
    percentile_disc([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]) within group (order by score) as scores
from {{ cases }}
group by actual
{% endmacro %}

{% macro lines_before(model, version) %}
select version, threshold
from {{ trust }}._versions
where model = {{ model }} and version < {{ version }} and threshold is not null
order by version desc
{% endmacro %}
