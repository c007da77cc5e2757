{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "engines/tables.sql" as tables %}

{# `cases` has a row per case: `actual` and `predicted`, which are numbers or class positions, and
   for a classifier with probabilities `score` (the positive class's) or `scores` (every class's).
   Each query gives its figures for every value of the columns `by`. #}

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

{% macro from_labels(judged, target, actual, predicted, probabilities) -%}
(
    select {{ position(target, actual) }} as actual, {{ position(target, predicted) }} as predicted
{% for column in probabilities %}, {{ column | name }}{% endfor +%}
    from {{ judged }}
)
{%- endmacro %}

{# Bins are (low, high], as in scikit-learn's calibration_curve; 0 is in the first. #}
{% macro cells(cases, target, has_scores, by) %}
with read as (
    select
        {{ leading(by) }}actual, predicted,
{% if not has_scores %}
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
    count(*) as row_count,
    sum(stated) as stated,
    sum(is_right) as is_right,
    sum(squared) as squared,
    -sum(ln(greatest(2.220446049250313e-16, least(1 - 2.220446049250313e-16, likelihood)))) as surprise
from read
group by {{ leading(by) }}actual, predicted, bin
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
{% macro expected_cells(cases, target) %}
select class, predicted, sum(score) as expected, count(*) as row_count
from ({{ by_class(cases, target, [], ["predicted"]) }})
group by class, predicted
{% endmacro %}

{# Each class against the rest. The AUC is from the sum of its rows' ranks, ties sharing theirs.
   `in_bands` ranks within narrow bands of scores, so that no one task has to sort all the rows. #}
{% macro ranking(cases, target, by, in_bands, is_expected=false) %}
{% set group = (by | list) + ([] if target.task == "binary" else ["class"]) %}
{% set within %}{% if group %}partition by {{ tables.names(group) }}{% endif %}{% endset %}
with weighted as not materialized (
    select
        *,
        {% if is_expected %}score{% else %}cast(actual = class as integer){% endif %} as weight,
        {% if in_bands %}cast(floor(sqrt(greatest(score, 0e0)) * 1024) as integer){% else %}0{% endif %} as band
    from ({{ by_class(cases, target, by, [] if is_expected else ["actual"]) }})
),
bands as (
    select
        {{ leading(group) }}band,
        band_rows,
        cast(sum(band_rows) over ({{ within }}) as double) as all_rows,
        sum(band_positives) over ({{ within }}) as positives,
        cast(sum(band_rows) over ({{ within }} order by band) - band_rows as double) as rows_before,
        sum(band_positives) over ({{ within }} order by band) - band_positives as positives_before
    from (
        select {{ leading(group) }}band, count(*) as band_rows, cast(sum(weight) as double) as band_positives
        from weighted
        group by all
    )
),
ranked as (
    select
        {{ leading(group) }}band,
        weight,
        rank() over upward - 1 as rows_below,
        cume_dist() over upward as share_up_to,
        cast(sum(weight) over upward as double) as positives_up_to
    from weighted
    window upward as ({% if in_bands %}partition by {{ leading(group) }}band{% else %}{{ within }}{% endif %} order by score)
)
select
    {% for column in group %}ranked.{{ column | name }}, {% endfor +%}
    max(positives) as positives,
    max(all_rows - positives) as negatives,
    (sum(weight * (2 * rows_before + rows_below + share_up_to * band_rows)) - max(positives * positives))
        / max(2 * positives * (all_rows - positives)) as auc,
    max(abs(
        (positives_before + positives_up_to) / positives
        - (rows_before + share_up_to * band_rows - positives_before - positives_up_to) / (all_rows - positives)
    )) as ks
from ranked
inner join bands on {% if in_bands %}ranked.band = bands.band{% else %}true{% endif +%}
{%- for column in group %} and ranked.{{ column | name }} is not distinct from bands.{{ column | name }}{% endfor +%}
where bands.positives > 0 and bands.positives < all_rows
{% if group %}group by {% for column in group %}ranked.{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}{% endif +%}
having count(*) > 0
{% endmacro %}

{% macro errors(cases, by) %}
select
    {{ leading(by) }}
    count(*) as row_count,
    avg(error * error) as squared,
    avg(error * error * error * error) as fourth,
    avg(abs(error)) as mae,
    avg(error) as bias,
    case when min(actual) = max(actual) then 0 else var_pop(actual) end as spread
from (select *, predicted - actual as error from {{ cases }})
{% if by %}group by {{ tables.names(by) }}{% endif +%}
having count(*) > 0
{% endmacro %}
