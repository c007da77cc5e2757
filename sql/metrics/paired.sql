{% import "metrics/performance.sql" as metrics %}

{# Two versions on the same rows. Each side has the cases of sql/metrics/performance.sql, in its own
   version's label order, with a `row_id` that pairs them. Every figure is taken within each
   `segment`, which is the empty text for all rows together.

   A metric's macro gives each row the metric's `value` and the row's `influence`: its share of the
   metric's sampling error. The variance of a difference is then the sum of the squared differences
   between the two sides' influences. For the AUC that is DeLong's variance. #}

{% macro numbered(rows, row_id) %}
select *, row_number() over () as {{ row_id | name }} from {{ rows }}
{% endmacro %}

{% macro side(scored, target, outcome, case_columns, row_id, is_left_out) %}
select
    {{ row_id | name }} as row_id,
{% if target.labels %}
    {{ metrics.position(target, outcome) }} as actual,
{% else %}
    nullif({{ metrics.position(target, outcome) }}, cast('nan' as double)) as actual,
{% endif %}
    {{ case_columns }}
from {{ scored }}
where not coalesce({{ is_left_out }}, false)
{% endmacro %}

{# The rows of one side that both have and that have an outcome, with the first side's weights. #}
{% macro shared(own, first, second, columns, is_weighted, segments) -%}
(
    select
        own.row_id,
        {% if segments %}segments.segment{% else %}''{% endif %} as segment,
{% for column in columns %}
        own.{{ column | name }},
{% endfor %}
        {% if is_weighted %}ours.weight{% else %}1e0{% endif %} as weight
    from {{ own }} as own
    inner join {{ first }} as ours on own.row_id = ours.row_id
    inner join {{ second }} as theirs on own.row_id = theirs.row_id
    {% if segments %}inner join {{ segments }} as segments on own.row_id = segments.row_id{% endif +%}
    where ours.actual is not null{% if is_weighted %} and ours.weight > 0{% endif +%}
)
{%- endmacro %}

{% macro cells(first, second, has_classes) %}
select
    ours.segment,
{% if has_classes %}
    ours.actual as first_actual, ours.predicted as first_predicted,
    theirs.actual as second_actual, theirs.predicted as second_predicted,
{% endif %}
    count(*) as row_count,
    sum(ours.weight) as weight,
    sum(ours.weight * ours.weight) as squared_weight
from {{ first }} as ours
inner join {{ second }} as theirs on ours.row_id = theirs.row_id
group by all
order by all
{% endmacro %}

{# The probability that was given to what happened. It is 0 for a label that the version lacks. #}
{% macro likelihood(target) -%}
case
    when actual < 0 then 0e0
{% if target.task == "binary" %}
    when actual = {{ target.positive }} then score else 1 - score
{% else %}
    else scores[actual + 1]
{% endif %}
end
{%- endmacro %}

{# A mean loss, or a function of one. R2 is the ratio of the squared error to the target's variance.
   `sums_over_classes` gives a two-class version's Brier score the scale that one of more classes has. #}
{% macro mean_loss(cases, target, metric, sums_over_classes) %}
with centre as (
    select segment, sum(weight * actual) / sum(weight) as mean_actual from {{ cases }} group by segment
),
losses as (
    select
        row_id,
        segment,
        weight,
{% if metric == "log_loss" %}
        -ln(greatest(2.220446049250313e-16, least(1 - 2.220446049250313e-16, {{ likelihood(target) }}))) as loss,
{% elif metric == "brier" and target.task == "binary" %}
        (score * score + (1 - score) * (1 - score) - 2 * {{ likelihood(target) }} + 1){% if not sums_over_classes %} / 2{% endif %} as loss,
{% elif metric == "brier" %}
        list_dot_product(scores, scores) - 2 * {{ likelihood(target) }} + 1 as loss,
{% elif metric == "mae" %}
        abs(predicted - actual) as loss,
{% else %}
        (predicted - actual) * (predicted - actual) as loss,
{% endif %}
        {% if metric == "r2" %}(actual - mean_actual) * (actual - mean_actual){% else %}1e0{% endif %} as unit
    from {{ cases }} inner join centre using (segment)
),
totals as (
    select
        segment,
        sum(weight * loss) / nullif(sum(weight * unit), 0) as mean_loss,
        sqrt(count(*) / greatest(count(*) - 1, 1)) / nullif(sum(weight * unit), 0) as factor
    from losses
    group by segment
)
select
    row_id,
    segment,
{% if metric == "rmse" %}
    sqrt(mean_loss) as value,
    coalesce(weight * (loss - mean_loss) * factor / nullif(2 * sqrt(mean_loss), 0), 0) as influence
{% elif metric == "r2" %}
    1 - mean_loss as value,
    -weight * (loss - mean_loss * unit) * factor as influence
{% else %}
    mean_loss as value,
    weight * (loss - mean_loss) * factor as influence
{% endif %}
from losses inner join totals using (segment)
{% endmacro %}

{# The AUC, Gini or KS; for more than two classes, the mean of each class's AUC against the rest.
   For the AUC, a row's `placement` is the share of the other class that it is ranked rightly against.
   For KS, it says whether the row is on the right side of the score that parts the classes best. #}
{% macro ranking(cases, target, metric) %}
with scored as (
    select row_id, segment, weight, class, score, actual = class as is_positive
{% if target.has_scores %}
    from ({{ metrics.by_class(cases, target, [], ["row_id", "segment", "actual", "weight"]) }})
{% else %}
    from (
        select *, {{ target.positive }} as class, cast(predicted = {{ target.positive }} as integer) as score
        from {{ cases }}
    )
{% endif %}
),
levels as (
    select
        segment,
        class,
        score,
        sum(case when is_positive then weight else 0e0 end) as positive,
        sum(case when is_positive then 0e0 else weight end) as negative
    from scored
    group by segment, class, score
),
shares as (
    select
        segment,
        class,
        score,
        positive / nullif(sum(positive) over whole, 0) as positives_at,
        negative / nullif(sum(negative) over whole, 0) as negatives_at,
        sum(positive) over upward / nullif(sum(positive) over whole, 0) as positives_up_to,
        sum(negative) over upward / nullif(sum(negative) over whole, 0) as negatives_up_to
    from levels
    window whole as (partition by segment, class), upward as (partition by segment, class order by score)
),
{% if metric == "ks" %}
widest as (
    select segment, score as cut, negatives_up_to >= positives_up_to as is_upward
    from shares
    qualify row_number() over (partition by segment order by abs(negatives_up_to - positives_up_to) desc, score) = 1
),
{% endif %}
placed as (
    select
        row_id, segment, weight, class, is_positive,
{% if metric == "ks" %}
        case when ((score > cut) = is_upward) = is_positive then 1e0 else 0e0 end as placement
{% else %}
        case
            when is_positive then negatives_up_to - negatives_at / 2
            else 1 - positives_up_to + positives_at / 2
        end as placement
{% endif %}
    from scored
    inner join shares using (segment, class, score)
    {% if metric == "ks" %}inner join widest using (segment){% endif +%}
    where positives_at is not null and negatives_at is not null
),
sides as (
    select
        segment,
        class,
        is_positive,
        sum(weight * placement) / sum(weight) as mean_placement,
        sqrt(count(*) / greatest(count(*) - 1, 1)) / sum(weight) as factor
    from placed
    group by segment, class, is_positive
),
overall as (
    select segment, avg(mean_placement) as mean_of_sides, count(*) / 2 as classes from sides group by segment
)
select
    row_id,
    segment,
    max({% if metric == "roc_auc" %}mean_of_sides{% else %}2 * mean_of_sides - 1{% endif %}) as value,
    {% if metric == "gini" %}2 * {% endif %}sum(weight * (placement - mean_placement) * factor / classes) as influence
from placed
inner join sides using (segment, class, is_positive)
inner join overall using (segment)
group by row_id, segment
{% endmacro %}

{% macro difference(first, second) %}
select
    ours.segment,
    max(ours.value) as first_value,
    max(theirs.value) as second_value,
    sum((ours.influence - theirs.influence) * (ours.influence - theirs.influence)) as variance
from ({{ first }}) as ours
inner join ({{ second }}) as theirs on ours.row_id = theirs.row_id
group by ours.segment
{% endmacro %}
