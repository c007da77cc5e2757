{% import "values/text.sql" as text %}

{# Each reads `judged`: a row per case with its actual, predicted and, for two classes, score. #}

{% macro confusion(judged) %}
with pairs as (select actual, predicted, count(*) as row_count from {{ judged }} group by 1, 2)
select
    {{ text.match_key("actual" | name) }} as actual,
    {{ text.match_key("predicted" | name) }} as predicted,
    sum(row_count) as row_count
from pairs
group by 1, 2
{% endmacro %}

{# The chance that a positive case outscores a negative one; a tie counts half. #}
{% macro roc_auc(judged, positive_key) %}
with scores as (
    select
        score,
        count_if({{ text.match_key("actual" | name) }} = {{ positive_key }}) as positives,
        count(*) - positives as negatives
    from {{ judged }}
    group by score
),
ranked as (
    select *, sum(negatives) over (order by score) - negatives / 2e0 as outscored from scores
)
select sum(positives * outscored) / nullif(sum(positives) * 1e0 * sum(negatives), 0) from ranked
{% endmacro %}

{% macro errors(judged) %}
select
    sqrt(avg((predicted - actual) * (predicted - actual))) as rmse,
    avg(abs(predicted - actual)) as mae,
    1 - avg((predicted - actual) * (predicted - actual)) / nullif(var_pop(actual), 0) as r2,
    avg(predicted - actual) as bias
from {{ judged }}
{% endmacro %}
