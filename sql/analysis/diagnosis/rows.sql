{% import "sources/values/coding.sql" as coding %}
{% import "engines/fragments.sql" as engine %}

{# A number below `draws` that a row keeps from one diagnosis to the next. #}
{% macro draw(keys, draws) -%}
{% if keys %}
cast(abs(hash({% for key in keys %}{{ key | name }}, {% endfor %}'diagnose') % {{ draws }}) as bigint)
{%- else %}0{% endif %}
{%- endmacro %}

{# The holdout, with the columns that a run's matched rows have. #}
{% macro holdout(rows, bounds, outcome, case_columns, draws) %}
select
{% for bound in bounds %}
    {{ coding.code(bound) }} as _f{{ loop.index0 }},
{% endfor %}
    cast(hash(row_number() over ()) % {{ draws }} as bigint) as draw,
    {{ case_columns }},
    {{ coding.code(outcome) }} as outcome,
    true as is_judged,
    true as is_wanted,
    false as is_baseline
from {{ rows }}
where {% if outcome.feature.categories %}{{ coding.code(outcome) }} < {{ outcome.feature.categories | length }}{% else %}isfinite({{ coding.code(outcome) }}){% endif +%}
{% endmacro %}

{% macro scores(rows, positive, is_weighted, limit) %}
select score, cast(outcome = {{ positive }} as double) as is_event, {% if is_weighted %}weight{% else %}1e0{% endif %} as weight
from {{ rows }}
order by draw
limit {{ limit }}
{% endmacro %}

{# The rows that have an outcome, each with its loss: the Brier score, 1 for a wrong label, or the
   squared error. `difficulty` is the loss that its probabilities lead one to expect or, for a
   regression, its prediction. `link` is the line from a ranking to log-odds. #}
{% macro cases(rows, target, link, is_weighted) -%}
(
    select
        *,
{% if not target.labels %}
        (predicted - outcome) * (predicted - outcome) as loss,
        predicted as difficulty
{% elif not target.has_scores %}
        case when predicted = outcome then 0e0 else 1e0 end as loss,
        0e0 as difficulty
{% elif target.task == "binary" %}
        case when outcome = {{ target.positive }} then (1 - chance) * (1 - chance) else chance * chance end as loss,
        chance * (1 - chance) as difficulty
{% else %}
        list_dot_product(scores, scores) - 2 * scores[outcome + 1] + 1 as loss,
        1 - list_dot_product(scores, scores) as difficulty
{% endif %}
    from (
        select
            *
{% if not is_weighted %}
            , 1e0 as weight
{% endif %}
{% if link %}
            , 1 / (1 + exp(-greatest(-40e0, least(40e0, {{ link[0] }} + {{ link[1] }} * score)))) as chance
{% elif target.takes_threshold %}
            , score as chance
{% endif %}
        from {{ rows }}
        where is_wanted and is_judged and outcome is not null and not is_baseline{% if is_weighted %} and weight > 0{% endif +%}
    )
)
{%- endmacro %}

{% macro sizes() -%}
count(*) as row_count, sum(weight) as weight, sum(weight * weight) as squared_weight
{%- endmacro %}

{% macro totals(cases) %}
select {{ sizes() }}, sum(weight * loss) as total, sum(weight * loss * loss) as squares
from {{ cases }}
{% endmacro %}

{% macro sample(cases, target, features, below) %}
select
    draw, loss, weight, outcome
{% for at in range(features) %}
    , _f{{ at }}
{% endfor %}
{% for _ in target.labels %}
    {% if not target.has_scores %}
    , case when predicted = {{ loop.index0 }} then 1e0 else 0e0 end
    {% elif target.task == "binary" %}
    , {% if loop.index0 != target.positive %}1 - {% endif %}chance
    {% else %}
    , scores[{{ loop.index }}]
    {% endif %}
        as _output{{ loop.index0 }}
{% else %}
    , predicted
{% endfor %}
from {{ cases }}
where draw < {{ below }}
{% endmacro %}

{% macro features_sample(coded, features, step, has_draws) %}
select {% for at in range(features) %}_f{{ at }}{% if not loop.last %}, {% endif %}{% endfor +%}
from {{ coded }}
where is_wanted
{% if step > 1 %}
    and {% if has_draws %}draw % {{ step }} = 0{% else %}{{ engine.is_sampled(step) }}{% endif +%}
{% endif %}
{% endmacro %}
