create or replace view {{ trust }}.reliability as
select model, version, bin, predicted, observed, row_count
from _reliability
inner join _versions using (version_id);

create or replace view {{ trust }}.thresholds as
with weighted as (
    select
        *,
        coalesce(true_positive_weight, true_positives) as found,
        coalesce(false_positive_weight, false_positives) as false_alarms,
        coalesce(false_negative_weight, false_negatives) as missed
    from _thresholds
),
measured as (
    select
        model,
        version,
        weighted.threshold,
        true_positives + false_positives as rows_acted_on,
        coalesce(found / nullif(found + false_alarms, 0), 0) as precision,
        coalesce(found / nullif(found + missed, 0), 0) as recall,
        coalesce(2 * found / nullif(2 * found + false_alarms + missed, 0), 0) as f1,
        false_alarms * false_positive_cost + missed * false_negative_cost as cost,
        weighted.threshold is not distinct from _versions.threshold as is_current,
        true_positives, false_positives, false_negatives, true_negatives,
        holdout_rows as row_count
    from weighted
    inner join _versions using (version_id)
)
select
    *,
    row_number() over (partition by model, version order by f1 desc, threshold) = 1 as is_balanced,
    cost is not null
        and row_number() over (partition by model, version order by cost, threshold) = 1 as is_cheapest
from measured;
