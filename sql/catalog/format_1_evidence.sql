{# Fills in, from a format 1 catalog's results, what the verdict is derived from. It runs after every
   migration, because DuckDB cannot alter a table whose rows the same transaction has changed. #}
update {{ trust }}._runs
set
    stream = lower(output),
    stream_table = case
        when not starts_with(output_schema, 'spark:')
        then json_object('database', null, 'schema', output_schema, 'name', output_table)
    end
from {{ trust }}._run_rows
where _run_rows.run_id = _runs.run_id;

update {{ trust }}._versions
set calibration_band = case
    when holdout_rows < 500 or (task = 'binary' and holdout_rows * rarer < 20) then 'not enough data'
    when error <= 0.05e0 * if(task = 'binary', least(1, rarer / 0.2e0), 1) then 'safe for a rule'
    when error < 0.15e0 * if(task = 'binary', least(1, rarer / 0.2e0), 1) then 'fine for ranking'
    else 'ranks only'
end
from (
    select
        version_id,
        sum(row_count * abs(predicted - observed)) / sum(row_count) as error,
        greatest(
            least(sum(row_count * observed), sum(row_count * (1 - observed))),
            least(sum(row_count * predicted), sum(row_count * (1 - predicted)))
        ) / sum(row_count) as rarer
    from {{ trust }}._reliability
    group by version_id
) as measured
where measured.version_id = _versions.version_id;

insert into {{ trust }}._evidence (run_id, kind, first_at, last_at, sums)
with runs as (
    select run_id, as_of_first, as_of from {{ trust }}._runs where kind = 'score' and row_count > 0
),
histograms as (
    select
        run_id, feature, is_output,
        json_object('rows', row_count, 'totals', counts, 'squared_weight', row_count, 'impact', null) as histogram
    from {{ trust }}._drift
    where is_whole
),
drift as (
    select
        run_id,
        'drift' as kind,
        json_object(
            'features', to_json(map_from_entries(list((feature, histogram)) filter (not is_output))),
            'output', any_value(histogram) filter (is_output),
            'answers', null,
            'is_independent', true
        ) as sums
    from histograms
    group by run_id
),
evaluations as (
    select * from {{ trust }}._evaluations
    qualify evaluation_id = max(evaluation_id) over (partition by run_id)
),
accuracy as (
    select
        run_id,
        'accuracy' as kind,
        json_object(
            'reported', to_json(map_from_entries(
                list((metric, json_array(value, baseline, decay, metrics.status)) order by metric)
            )),
            'rows', any_value(evaluations.matched_rows),
            'definition', json_merge_patch(any_value(definition), '{"source": null}'),
            'is_independent', true
        ) as sums
    from evaluations
    inner join {{ trust }}._evaluation_metrics as metrics using (evaluation_id)
    where is_whole
        and metric in ('f1_macro', 'gini', 'rmse')
        and evaluations.status in ('stable', 'inconclusive', 'decayed', 'better than training')
    group by run_id
),
checks as (
    select
        run_id,
        attribute,
        json_object(
            'definition', json_object('favourable', any_value(favourable)),
            'groups', to_json(map_from_entries(
                list((group_value, [row_count, selected_rows, row_count, selected_rows, row_count]))
            ))
        ) as groups
    from (select * from {{ trust }}._fairness qualify check_id = max(check_id) over (partition by run_id))
    where group_value is not null
    group by run_id, attribute
),
fairness as (
    select run_id, 'fairness' as kind, to_json(map_from_entries(list((attribute, groups)))) as sums
    from checks
    group by run_id
)
select run_id, kind, as_of_first, as_of, sums
from (from drift union all from accuracy union all from fairness)
inner join runs using (run_id)
