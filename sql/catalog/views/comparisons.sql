{% set history %}
select
    comparison_id, model, version, against,
    _comparison_metrics.* exclude (comparison_id, position),
    position = 0 as is_deciding,
    _comparisons.* exclude (comparison_id, model, version, against),
    comparison_id = max(comparison_id) over (partition by model, version, against, metric) as is_latest
from _comparison_metrics
inner join _comparisons using (comparison_id)
order by comparison_id, position
{% endset %}

create or replace view {{ trust }}.comparison_history as {{ history }};

create or replace view {{ trust }}.comparisons as
select * exclude (is_latest) from ({{ history }}) where is_latest;

create or replace view {{ trust }}.comparison_segments as
select comparison_id, model, version, against, _comparison_segments.* exclude (comparison_id, position), position
from _comparison_segments
inner join _comparisons using (comparison_id)
order by comparison_id, position;

create or replace view {{ trust }}.comparison_swaps as
select comparison_id, model, version, against, _comparison_swaps.* exclude (comparison_id, position)
from _comparison_swaps
inner join _comparisons using (comparison_id)
order by comparison_id, position;
