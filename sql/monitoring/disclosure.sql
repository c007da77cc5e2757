{# Each view as it may leave the database. `least` is SQL for the row's model's `min_group_rows`. #}

{% macro least(by_model, default) -%}
case when false then 0{% for model, rows in by_model.items() %} when model = {{ model }} then {{ rows }}{% endfor %} else {{ default }} end
{%- endmacro %}

{% macro whole(view) -%}
{{ trust }}.{{ view | name }}
{%- endmacro %}

{% macro from_json(rows, columns) -%}
(select
{% for column, type in columns.items() %}
    cast(_row ->> {{ column }} as {{ type }}) as {{ column | name }}{% if not loop.last %},{% endif +%}
{% endfor %}
from (select unnest(json_extract({{ rows }}, '$[*]')) as _row))
{%- endmacro %}

{% macro only_if(condition, columns) -%}
{% for column in columns %}case when {{ condition }} then {{ column | name }} end as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}
{%- endmacro %}

{% macro at_least(column, least) -%}
{{ column | name }} >= {{ least }}
{%- endmacro %}

{% macro is_category(feature) -%}
(model, version, {{ feature | name }}) in (select (model, version, feature) from {{ trust }}.features where kind = 'category')
{%- endmacro %}

{% macro is_not_rare(feature, value, common) -%}
(
    {{ value | name }} is null
    or not {{ is_category(feature) }}
    or [model, cast(version as varchar), {{ feature | name }}, {{ value | name }}] in (select unnest(cast({{ common }} as varchar[][])))
)
{%- endmacro %}

{# Slices with few outcomes and, while those are few in all, the next smallest: the run's figures
   less those of the other slices would give theirs. #}
{% macro hidden_slices(least) %}
with slices as (
    select distinct
        run_id, evaluation_id, period, segment, matched_rows, matched_rows < {{ least }} as is_small, {{ least }} as least
    from {{ trust }}.evaluation_slices
    where matched_rows > 0
)
select run_id, period, segment
from slices
qualify is_small or (
    sum(matched_rows) filter (is_small) over (partition by evaluation_id) < least
    and row_number() over (partition by evaluation_id, is_small order by matched_rows, period, segment) = 1
)
{% endmacro %}

{% macro is_shown_slice(least) -%}
not exists (
    select 1 from ({{ hidden_slices(least) }}) as hidden
    where hidden.run_id = shown.run_id
        and hidden.period is not distinct from shown.period
        and hidden.segment is not distinct from shown.segment
)
{%- endmacro %}

{# Small bins of one whole and, while those are few rows in all, the next smallest. #}
{% macro is_hidden_bin(whole, position, least) -%}
is_small or coalesce(
    sum(row_count) filter (is_small) over (partition by {{ whole }}) < {{ least }}
    and row_number() over (partition by {{ whole }}, is_small order by row_count, {{ position | name }}) = 1,
    false
)
{%- endmacro %}

{# Small grades are hidden as small slices are. Running sums would give their figures away, and a
   column's rare value may name a person. #}
{% macro grades(least, withheld_name) %}
select * exclude (is_small, is_hidden, has_small) replace (
    case when is_small and grade_column is not null then {{ withheld_name }} else grade end as grade,
    case when is_hidden then 'withheld' else status end as status,
    {{ only_if("not is_hidden" | safe, ["weight", "expected", "observed", "expected_rate", "observed_rate", "p_value", "lift"]) }},
    {{ only_if("not has_small" | safe, ["cumulative_share", "cumulative_gain", "cumulative_lift"]) }}
)
from (
    select
        *,
        bool_or(is_small) over (partition by run_id) as has_small,
        {{ is_hidden_bin("run_id" | name, "position", least) }} as is_hidden
    from (select *, row_count < {{ least }} as is_small from {{ trust }}.grades)
)
{% endmacro %}

{% macro shareable(view, least, common, withheld_name) %}
{% set has_rows, has_outcomes = at_least("row_count", least), at_least("matched_rows", least) %}
{% set run_has_rows %}run_id in (select run_id from {{ trust }}.runs where {{ has_rows }}){% endset %}
{% set compared = ["value", "against_value", "difference", "difference_low", "difference_high"] %}
{% set shown %}{{ whole(view) }} as shown{% endset %}
(
{% if view == "runs" %}
select * replace ({{ only_if(has_rows, ["max_psi", "output_psi"]) }}) from {{ shown }}
{% elif view == "health" %}
select * replace ({{ only_if(has_rows, ["max_psi"]) }}, {{ only_if(has_outcomes, ["value", "decay"]) }})
from {{ shown }}
{% elif view == "drift" %}
select * replace ({{ only_if(has_rows, ["psi", "impact", "missing_rows", "unseen_rows", "out_of_range_rows"]) }}) from {{ shown }}
{% elif view == "output_drift" %}
select * replace ({{ only_if(has_rows, ["psi"]) }}) from {{ shown }}
{% elif view == "drift_slices" %}
select * from {{ shown }} where {{ has_rows }}
{% elif view == "drift_bins" %}
select * replace (
    case
        when greatest(reference_count, row_count) < {{ least }}
            and label not in ('(other)', '(missing)')
            and {{ is_category("feature") }}
            then {{ withheld_name }}
        else label
    end as label
)
from {{ shown }}
where {{ run_has_rows }}
{% elif view in ["output_drift_bins", "coverage", "estimates"] %}
select * from {{ shown }} where {{ run_has_rows }}
{% elif view == "reason_counts" %}
select * from {{ shown }}
qualify sum(row_count) over (partition by run_id, prediction, reason_rank) >= {{ least }}
{% elif view in ["evaluations", "evaluation_history"] %}
select * replace ({{ only_if(has_outcomes, ["value", "value_low", "value_high", "decay"]) }}) from {{ shown }}
{% elif view == "grades" %}
{{ grades(least, withheld_name) }}
{% elif view == "reliability" %}
select * exclude (is_small, is_hidden) replace ({{ only_if("not is_hidden" | safe, ["predicted", "observed"]) }})
from (
    select *, {{ is_hidden_bin("model, version" | safe, "bin", least) }} as is_hidden
    from (select *, row_count < {{ least }} as is_small from {{ shown }})
)
{% elif view == "grade_totals" %}
select * from {{ shown }} where {{ has_rows }} and (is_whole or {{ is_shown_slice(least) }})
{% elif view == "grade_migrations" %}
select * from {{ shown }}
qualify (from_grade is null or sum(row_count) over (partition by run_id, from_run_id, from_grade) >= {{ least }})
    and (to_grade is null or sum(row_count) over (partition by run_id, from_run_id, to_grade) >= {{ least }})
{% elif view == "confusion" %}
select * from {{ shown }} qualify sum(row_count) over (partition by run_id) >= {{ least }}
{% elif view == "evaluation_slices" %}
{# A segment's baseline is of the same segment of the holdout, which may be as small. #}
select * exclude (is_shown) replace ({{ only_if("is_shown" | name, ["value", "value_low", "value_high", "baseline", "decay"]) }})
from (select *, matched_rows > 0 and {{ is_shown_slice(least) }} as is_shown from {{ shown }})
where scored_rows >= {{ least }}
{% elif view == "confusion_slices" %}
select * from {{ shown }} where {{ is_shown_slice(least) }}
{% elif view in ["comparisons", "comparison_history"] %}
select * replace ({{ only_if(has_rows, compared) }}) from {{ shown }}
{% elif view == "comparison_segments" %}
{# The whole less the other segments would give a small one's figures. So while the small ones are
   few rows in all, the next smallest loses its metric too, and no segment shows its decisions. #}
select * exclude (is_small, needs_cover, is_shown) replace (
    {{ only_if("is_shown" | name, compared) }},
    {{ only_if("not needs_cover" | safe, ["changed_rows", "selection_rate", "against_selection_rate"]) }}
)
from (
    select
        *,
        coalesce(sum(row_count) filter (is_small and row_count > 0) over own < {{ least }}, false)
            or coalesce(sum(scored_rows) filter (scored_rows < {{ least }}) over own < {{ least }}, false) as needs_cover,
        not is_small and not (
            needs_cover
            and row_number() over (partition by comparison_id, kind, segment_column, is_small order by row_count, segment) = 1
        ) as is_shown
    from (select *, row_count < {{ least }} as is_small from {{ shown }})
    window own as (partition by comparison_id, kind, segment_column)
)
where scored_rows >= {{ least }}
{% elif view == "comparison_swaps" %}
select * from {{ shown }} qualify sum(matched_rows) over (partition by comparison_id) >= {{ least }}
{% elif view == "diagnoses" %}
select * replace ({{ only_if(at_least("unlike_rows", least), ["unlike_loss"]) }})
from {{ shown }}
where least(matched_rows, baseline_rows) >= {{ least }}
    and run_id not in (select run_id from {{ trust }}.unlike_segments where not {{ at_least("fewest_rows", least) }})
{% elif view in ["diagnosis_sentences", "moved_features"] %}
select * from {{ shown }} where {{ at_least("fewest_rows", least) }}
{% elif view in ["unlike_segments", "weak_segments"] %}
select * replace (case when coalesce({{ at_least("quoted_rows", least) }}, true) then condition end as condition)
from {{ shown }}
where {{ at_least("fewest_rows", least) }}
{% elif view == "remedies" %}
select * from {{ shown }} where {{ has_rows }}
{% elif view == "features" %}
select * replace ({{ only_if(is_not_rare("feature", "typical", common), ["typical"]) }}) from {{ shown }}
{% elif view == "effects" %}
select * from {{ shown }} where {{ is_not_rare("feature", "value", common) }}
{% elif view == "interaction_effects" %}
select * from {{ shown }}
where {{ is_not_rare("feature", "value", common) }} and {{ is_not_rare("other_feature", "other_value", common) }}
{% elif view in ["ablation_effects", "ablation_scores"] %}
select * from {{ shown }}
where (ablation_id, variant) not in (
    select (ablation_id, variant) from {{ trust }}.ablation_effects
    where kind = 'drop_groups' and rows_removed < {{ least }}
)
{% elif view in ["audit", "alerts"] %}
{# These events repeat figures that their own views show or withhold. #}
select * replace (
    case
        when event like 'ml.fairness.%' then json_merge_patch(details, '{"groups": null}')
        when event = 'ml.decay.alert' and cast(details ->> 'matched_rows' as bigint) < {{ least }}
            then json_merge_patch(details, '{"value": null, "value_low": null, "value_high": null, "decay": null}')
        when (details ->> 'run_id') in (
            select cast(run_id as varchar) from {{ trust }}.runs where not {{ has_rows }}
        ) then json_merge_patch(details, '{"max_psi": null, "output_psi": null, "features": null}')
        else details
    end as details
)
from {{ shown }}
{% else %}
select * from {{ shown }}
{% endif %}
)
{% endmacro %}
