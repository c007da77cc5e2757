{% set grades %}
(select
    run_id, model, version, is_whole, period, segment, position, grade, score_range, _grades.row_count, weight,
    expected, observed,
    expected / coalesce(weight, _grades.row_count) as expected_rate,
    observed / coalesce(weight, _grades.row_count) as observed_rate,
    p_value, _grades.status, lift, cumulative_share, cumulative_gain,
    cumulative_gain / cumulative_share as cumulative_lift,
    grade_cuts, grade_column, period_unit, time_column, segment_column, evaluation_id, measured_at
from _grades
inner join _evaluations using (evaluation_id)
inner join _runs using (run_id))
{% endset %}

{% set is_latest %}evaluation_id in (select max(evaluation_id) from _evaluations group by run_id){% endset %}

{# As in evaluation_slices, slices stay until the run is evaluated by the same period and segment. #}
{% set is_latest_of_its_slicing %}
evaluation_id in (select max(evaluation_id) from _evaluations group by run_id, period_unit, time_column, segment_column)
{% endset %}

create or replace view {{ trust }}.grades as
select * exclude (is_whole, period, segment, period_unit, time_column, segment_column)
from {{ grades }}
where is_whole and grade is not null and {{ is_latest }}
order by run_id, position;

create or replace view {{ trust }}.grade_slices as
select * exclude (is_whole)
from {{ grades }}
where not is_whole and grade is not null and {{ is_latest_of_its_slicing }}
order by run_id, evaluation_id, period, segment, position;

create or replace view {{ trust }}.grade_totals as
select
    run_id, model, version, is_whole, period, segment, row_count, weight, expected, observed,
    expected_rate, observed_rate, p_value, status, grade_count, grades_for_review,
    case when not is_whole then period_unit end as period_unit,
    case when not is_whole then time_column end as time_column,
    case when not is_whole then segment_column end as segment_column,
    evaluation_id, measured_at
from (
    select
        *,
        count(grade) over slice as grade_count,
        count(grade) filter (status = 'review') over slice as grades_for_review
    from {{ grades }}
    where case when is_whole then {{ is_latest }} else {{ is_latest_of_its_slicing }} end
    window slice as (partition by evaluation_id, is_whole, period, segment)
)
where grade is null;

create or replace view {{ trust }}.grade_migrations as
select
    run_id, from_run_id, model, version, from_grade, to_grade, _grade_migrations.row_count, share,
    from_position, to_position, grade_cuts, grade_column, measured_at
from _grade_migrations
inner join _runs using (run_id)
order by run_id, from_run_id, from_position, to_position;
