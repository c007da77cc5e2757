create or replace view {{ trust }}.reliability as
select model, version, bin, predicted, observed, row_count
from _reliability
inner join _versions using (version_id);

create or replace view {{ trust }}.thresholds as
with measured as (
    select
        model,
        version,
        _thresholds.threshold,
        true_positives + false_positives as rows_acted_on,
        coalesce(true_positives / nullif(rows_acted_on, 0), 0) as precision,
        coalesce(true_positives / nullif(true_positives + false_negatives, 0), 0) as recall,
        coalesce(2 * true_positives / nullif(rows_acted_on + true_positives + false_negatives, 0), 0) as f1,
        false_positives * false_positive_cost + false_negatives * false_negative_cost as cost,
        _thresholds.threshold is not distinct from _versions.threshold as is_current,
        true_positives, false_positives, false_negatives, true_negatives,
        holdout_rows as row_count
    from _thresholds
    inner join _versions using (version_id)
)
select
    *,
    row_number() over (partition by model, version order by f1 desc, threshold) = 1 as is_balanced,
    cost is not null
        and row_number() over (partition by model, version order by cost, threshold) = 1 as is_cheapest
from measured;
