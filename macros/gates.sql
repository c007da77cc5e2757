{# Generic tests. Each returns the offending rows. What was not measured fails too, as one row of
   NULLs if there is nothing else to show, unless `allow_unmeasured` is set. #}

{# For a scored or monitored node. Tests the drift of its latest run. #}
{% test no_drift(model, max_psi=none, allow_unmeasured=false) %}
    {% call trustsql._gate(
        "status = 'shifted'" if max_psi is none else "status <> 'inconclusive' and psi > " ~ max_psi | float,
        "psi is not null", allow_unmeasured
    ) %}
        select * from trust.drift where not is_ignored and run_id = (select max(run_id) from {{ model }})
        {# A score with no features is judged by its own drift. #}
        union all by name
        select * rename (output as feature) from trust.output_drift
        where run_id = (select max(run_id) from {{ model }}) and run_id not in (select run_id from trust.drift)
    {% endcall %}
{% endtest %}

{# For a scored or monitored node. Tests its latest run. A group that is too small to judge fails only
   if every group of its attribute is. #}
{% test selection_ratio(model, min_ratio=none, allow_unmeasured=false) %}
    {% call trustsql._gate(
        "status = 'review'" if min_ratio is none else "status <> 'not enough data' and ratio < " ~ min_ratio | float,
        "ratio is not null", allow_unmeasured
    ) %}
        select * from trust.fairness where run_id = (select max(run_id) from {{ model }})
    {% endcall %}
{% endtest %}

{# For an evaluated node. Tests the latest run that has a verdict, since the newest one usually still
   awaits its outcomes. #}
{% test no_decay(model, max_decay=none, allow_unmeasured=false) %}
    {% set has_verdict = "status in ('stable', 'inconclusive', 'decayed', 'better than training')" %}
    {% call trustsql._gate(
        "decay is not null and status = 'decayed'" if max_decay is none else "status in ('stable', 'decayed') and decay > " ~ max_decay | float,
        has_verdict, allow_unmeasured
    ) %}
        select * from {{ trustsql.evaluations(model) }}
        where metric in ('f1_macro', 'rmse') or (metric = 'gini' and {{ has_verdict }})
        qualify dense_rank() over (order by {{ has_verdict }} desc, run_id desc) = 1
    {% endcall %}
{% endtest %}

{# For a trained node. Tests its production version. #}
{% test calibrated(model, max_error=0.05, allow_unmeasured=false) %}
    {% set is_measured = "calibration_band not in ('not measured', 'not enough data')" %}
    {% call trustsql._gate(is_measured ~ " and calibration_error > " ~ max_error | float, is_measured, allow_unmeasured) %}
        select model, version, calibration, calibration_error, calibration_band, holdout_rows
        from {{ model }}
        where is_production
    {% endcall %}
{% endtest %}

{% macro _gate(offends, is_measured, allow_unmeasured) %}
    select found.*
    from (select 1) as always
    left join ({{ caller() }}) as found on true
    where ({{ offends }}){% if not allow_unmeasured %} or not coalesce({{ is_measured }}, false){% endif %}
{% endmacro %}
