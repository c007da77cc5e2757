{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "engines/tables.sql" as tables %}

{# `cases` has a row per case: `actual` and `predicted`, which are numbers or class positions; for a
   classifier with scores, `score` (higher for the positive class) or `scores` (every class's
   probability); `weight`, if the rows have weights; and `grade`, if they are graded. Each query gives
   its figures for every value of the columns `by`. #}

{% macro total(is_weighted) -%}
sum({% if is_weighted %}weight * {% endif %}({{ caller() }}))
{%- endmacro %}

{% macro sizes(is_weighted) -%}
count(*) as row_count,
{% if is_weighted %}sum(weight) as weight, sum(weight * weight) as squared_weight
{%- else %}count(*) as weight, count(*) as squared_weight{% endif %}
{%- endmacro %}

{% macro leading(by) %}{% for column in by %}{{ column | name }}, {% endfor %}{% endmacro %}

{# Each label that the model does not know gets a number of its own. #}
{% macro position(target, bound) -%}
{% if target.labels %}
case
    when {{ coding.code(bound) }} < {{ target.labels | length }} then {{ coding.code(bound) }}
    else -1 - cast('0x' || substr(md5({{ text.match_key(bound.column | name) }}), 1, 7) as integer)
end
{% else %}{{ coding.code(bound) }}{% endif %}
{%- endmacro %}

{% macro from_labels(judged, target, actual, predicted, others) -%}
(
    select {{ position(target, actual) }} as actual, {{ position(target, predicted) }} as predicted
{% for column in others %}, {{ column | name }}{% endfor +%}
    from {{ judged }}
)
{%- endmacro %}

{# Bins are (low, high], as in scikit-learn's calibration_curve; 0 is in the first. #}
{% macro cells(cases, target, has_probabilities, by, is_weighted, is_graded) %}
with read as (
    select
        {{ leading(by) }}actual, predicted,{% if is_weighted %} weight,{% endif %}{% if is_graded %} grade, score,{% endif +%}
{% if not has_probabilities %}
        0e0 as stated, 0e0 as is_right, 0e0 as squared, 1e0 as likelihood
{% elif target.task == "binary" %}
        score as stated,
        case when actual = {{ target.positive }} then 1e0 else 0e0 end as is_right,
        (stated - is_right) * (stated - is_right) as squared,
        case when actual = {{ target.positive }} then score else 1 - score end as likelihood
{% else %}
        scores[predicted + 1] as stated,
        case when actual = predicted then 1e0 else 0e0 end as is_right,
        case when actual >= 0 then scores[actual + 1] else 0e0 end as likelihood,
        list_dot_product(scores, scores) - 2 * likelihood + 1 as squared
{% endif %}
    from {{ cases }}
)
select
    {{ leading(by) }}actual, predicted,
    greatest(1, least(10, cast(ceil(stated * 10) as integer))) as bin,
{% if is_graded %}
    grade,
    {% call total(is_weighted) %}score{% endcall %} as scores,
{% endif %}
    {{ sizes(is_weighted) }},
    {% call total(is_weighted) %}stated{% endcall %} as stated,
    {% call total(is_weighted) %}is_right{% endcall %} as is_right,
    {% call total(is_weighted) %}squared{% endcall %} as squared,
    -{% call total(is_weighted) %}ln(greatest(2.220446049250313e-16, least(1 - 2.220446049250313e-16, likelihood))){% endcall %} as log_loss
from read
group by {{ leading(by) }}actual, predicted, bin{% if is_graded %}, grade{% endif +%}
{% endmacro %}

{% macro by_class(cases, target, by, columns) %}
{% if target.task == "binary" %}
select {{ leading(by) }}{{ leading(columns) }}{{ target.positive }} as class, score from {{ cases }}
{% else %}
select {{ leading(by) }}{{ leading(columns) }}unnest({{ range(target.labels | length) | list }}) as class, unnest(scores) as score
from {{ cases }}
{% endif %}
{% endmacro %}

{# What the probabilities themselves say about each class among the rows given each answer. #}
{% macro expected_cells(cases, target, is_weighted) %}
select class, predicted, {% call total(is_weighted) %}score{% endcall %} as expected, {{ sizes(is_weighted) }}
from ({{ by_class(cases, target, [], ["predicted"] + (["weight"] if is_weighted else [])) }})
group by class, predicted
{% endmacro %}

{# Each class against the rest, by DeLong's placements: a row's is the share of the other class that
   has a lower score, and half the share that has the same. The positives' mean placement is the AUC,
   and the two classes' variances of them give its standard error.
   `in_bands` ranks within narrow bands of scores, so that no one task has to sort all the rows. #}
{% macro ranking(cases, target, by, in_bands, is_weighted, is_expected=false) %}
{% set group = (by | list) + ([] if target.task == "binary" else ["class"]) %}
{% set within %}{% if group %}partition by {{ tables.names(group) }}{% endif %}{% endset %}
{% set is_positive %}{% if is_expected %}score{% else %}cast(actual = class as integer){% endif %}{% endset %}
{% set times_weight %}{% if is_weighted %} * weight{% endif %}{% endset %}
{% set sides = [("positive" | safe, "negative" | safe), ("negative" | safe, "positive" | safe)] %}
with scored as not materialized (
    select
        {{ leading(group) }}score,{% if is_weighted %} weight,{% endif +%}
        {{ is_positive }}{{ times_weight }} as positive,
        (1 - {{ is_positive }}){{ times_weight }} as negative,
        {% if in_bands %}cast(floor(sqrt(least(greatest(score, 0e0), 1e6)) * 1024) as integer){% else %}0{% endif %} as band
    from ({{ by_class(cases, target, by, ([] if is_expected else ["actual"]) + (["weight"] if is_weighted else [])) }})
),
bands as (
    select
        {{ leading(group) }}band,
{% for own, _ in sides %}
        sum(band_{{ own }}s) over ({{ within }}) as {{ own }}s,
        sum(band_{{ own }}s) over ({{ within }} order by band) - band_{{ own }}s as {{ own }}s_before,
{% endfor %}
        band_rows
    from (
        select
            {{ leading(group) }}band,
            cast(sum(positive) as double) as band_positives,
            cast(sum(negative) as double) as band_negatives,
            cast(count(*) as double) as band_rows
        from scored
        group by all
    )
),
ranked as (
    select
        {{ leading(group) }}band,
        cast(positive as double) as positive,
{% if is_weighted %}
        negative,
        weight,
        sum(negative) over upward as negatives_up_to,
{% else %}
        1 - cast(positive as double) as negative,
{% endif %}
        rank() over upward as place,
        cume_dist() over upward as share_up_to,
        {% if is_weighted or is_expected %}sum(positive){% else %}count(nullif(positive, 0)){% endif %} over upward as positives_up_to
    from scored
    window upward as ({% if in_bands %}partition by {{ leading(group) }}band{% else %}{{ within }}{% endif %} order by score)
),
{# The share of each class at or below the row's score. `tie` is NULL if no other row has that score. #}
shares as (
    select
        {% for column in group %}ranked.{{ column | name }}, {% endfor +%}
        positive, negative, positives, negatives,{% if is_weighted %} weight,{% endif +%}
        {% if in_bands %}ranked.band,{% endif +%}
        case when {% if is_expected %}true{% else %}share_up_to * band_rows > place + 0.5e0{% endif %} then place end as tie,
        (positives_before + positives_up_to) / positives as positive_share,
        (negatives_before + {% if is_weighted %}negatives_up_to{% else %}share_up_to * band_rows - positives_up_to{% endif %}) / negatives as negative_share
    from ranked
    inner join bands on {% if in_bands %}ranked.band = bands.band{% else %}true{% endif +%}
    {%- for column in group %} and ranked.{{ column | name }} is not distinct from bands.{{ column | name }}{% endfor +%}
    where bands.positives > 0 and bands.negatives > 0
),
{# A placement is that share less half of the tie's. Rows with no tie need no such step, and are added
   up as one group, which is far quicker than a group for each score. #}
ties as (
    select
        {{ leading(group) }}
{% for own, other in sides %}
        sum({{ own }}) as {{ own }}_weight,
        sum({{ own }}{{ times_weight }}) as {{ own }}_0,
        sum({{ own }}{{ times_weight }} * {{ other }}_share) as {{ own }}_1,
        sum({{ own }}{{ times_weight }} * {{ other }}_share * {{ other }}_share) as {{ own }}_2,
        sum({{ own }} * {{ other }}_share) as {{ own }}_shares,
        case when tie is null then 0e0 else sum({{ other }}) / {{ other }}s / 2 end as {{ own }}_step,
{% endfor %}
        max(abs(positive_share - negative_share)) as ks
    from shares
    group by {{ leading(group) }}{% if in_bands %}band, {% endif %}tie, positives, negatives
),
placements as (
    select
        {{ leading(group) }}
{% for own, _ in sides %}
        sum({{ own }}_shares - {{ own }}_weight * {{ own }}_step) / sum({{ own }}_weight) as {{ own }}_mean,
        sum({{ own }}_1 - {{ own }}_0 * {{ own }}_step) / sum({{ own }}_0) as {{ own }}_first,
        sum({{ own }}_2 - {{ own }}_step * (2 * {{ own }}_1 - {{ own }}_0 * {{ own }}_step)) / sum({{ own }}_0) as {{ own }}_second,
{% endfor %}
        max(ks) as ks
    from ties
    {% if group %}group by {{ tables.names(group) }}{% endif +%}
    having count(*) > 0
)
select
    {{ leading(group) }}
    least(1e0, greatest(0e0, positive_mean)) as auc,
{# In the variance of a weighted mean, each row counts by the square of its weight. #}
{% for own, _ in sides %}
    greatest(0e0, {{ own }}_second - {{ own }}_mean * (2 * {{ own }}_first - {{ own }}_mean)) as {{ own }}_variance,
{% endfor %}
    ks
from placements
{% endmacro %}

{# Sums, which the caller divides by the weight. The weighted variance is taken around a first
   estimate of the mean, because a target far from 0 would otherwise lose its digits. #}
{% macro errors(cases, by, is_weighted) %}
with errors as (
    select
        *,
{% if is_weighted %}
        actual - avg(actual) over ({% if by %}partition by {{ tables.names(by) }}{% endif %}) as centred,
{% endif %}
        predicted - actual as error
    from {{ cases }}
)
select
    {{ leading(by) }}
    {{ sizes(is_weighted) }},
    {% call total(is_weighted) %}error * error{% endcall %} as squared,
    {% call total(is_weighted) %}abs(error){% endcall %} as absolute,
    {% call total(is_weighted) %}error{% endcall %} as error,
{% if is_weighted %}
    case
        when min(case when weight > 0 then actual end) = max(case when weight > 0 then actual end) then 0
        else sum(weight * centred * centred) / nullif(sum(weight), 0) - pow(sum(weight * centred) / nullif(sum(weight), 0), 2)
    end as variance
{% else %}
    case when min(actual) = max(actual) then 0 else var_pop(actual) end as variance
{% endif %}
from errors
{% if by %}group by {{ tables.names(by) }}{% endif +%}
having count(*) > 0
{% endmacro %}

{# The errors in bins that each span a factor of the square root of 2, for permutation tests. #}
{% macro error_bins(cases, by, is_weighted) %}
select
    {{ leading(by) }}
    case
        when abs(error) < 1e-300 then 0
        else cast(sign(error) * (2000 + floor(ln(abs(error)) * 2.8853900817779268e0)) as integer)
    end as bin,
    {{ sizes(is_weighted) }},
    {% call total(is_weighted) %}error{% endcall %} as error,
    {% call total(is_weighted) %}error * error{% endcall %} as squared
from (select *, predicted - actual as error from {{ cases }})
group by all
{% endmacro %}
