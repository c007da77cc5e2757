{# Generic tests. Each returns the offending rows. What was not measured fails too, as one row of
   NULLs if there is nothing else to show, unless `allow_unmeasured` is set.

   `model` is a relation or, with `where:`, a subquery that has an alias. #}

{# For a scored or monitored node. #}
{% test no_drift(model, max_psi=none, allow_unmeasured=false) %}
    {% call trustsql._gate(model, allow_unmeasured) %}
        measured as (
            select * from trust.drift where not is_ignored and run_id in (select run_id from node_runs)
            {# A score with no features is judged by its own drift. #}
            union all by name
            select * rename (output as feature) from trust.output_drift
            where run_id in (select run_id from node_runs) and run_id not in (select run_id from trust.drift)
        ),
        unmeasured as (
            select found.*
            from (select 1) as always
            left join measured as found on run_id = (select max(run_id) from node_runs)
            where psi is null
        ),
        found as ({{ trustsql._findings(model, ['drift', 'output_drift']) }}),
        offending as (
            {% if max_psi is none %}
                select * from found where not is_acknowledged and (level = 'act' or kind = 'drift')
            {% else %}
                with by_period as (
                    select
                        drift_slices.*, as_of_column, period as first_at,
                        period + cast('1 ' || period_unit as interval) - interval 1 day as last_at
                    from trust.drift_slices
                    inner join (select run_id, as_of_column from trust.runs) using (run_id)
                    semi join measured using (run_id, feature)
                    where segment is null
                )
                select * from (
                    select * from measured
                    where run_id = (select max(run_id) from node_runs) or run_id not in (select run_id from by_period)
                    union all by name
                    select * from by_period where {{ trustsql._has_dates(model, of_run='by_period.run_id') }}
                    union all by name
                    {{ trustsql._of_rewritten_runs('drift', 'feature') }}
                ) as measured
                where status <> 'inconclusive' and psi > {{ max_psi | float }}
                    and not {{ trustsql._is_acknowledged("coalesce(found.feature, measured.feature) = measured.feature") }}
            {% endif %}
        )
    {% endcall %}
{% endtest %}

{# For a scored or monitored node. A group that is too small to judge counts as not measured only if
   every group of its attribute is. #}
{% test selection_ratio(model, min_ratio=none, allow_unmeasured=false) %}
    {% call trustsql._gate(model, allow_unmeasured) %}
        measured as (select * from trust.fairness where run_id in (select run_id from node_runs)),
        unmeasured as (
            select found.*
            from (select 1) as always
            left join measured as found on run_id = (select max(run_id) from node_runs)
            where ratio is null
        ),
        found as ({{ trustsql._findings(model, ['fairness']) }}),
        offending as (
            {% if min_ratio is none %}
                select found.*, found.feature as attribute, group_value, selection_rate, ratio, status
                from found
                left join measured on measured.run_id = found.run_id and attribute = feature and status = 'review'
                where not is_acknowledged and level = 'act'
            {% else %}
                select * from (
                    select * from measured
                    union all by name
                    {{ trustsql._of_rewritten_runs('fairness', 'attribute') }}
                ) as measured
                where status <> 'not enough data' and ratio < {{ min_ratio | float }}
                    and not {{ trustsql._is_acknowledged("found.feature = attribute") }}
            {% endif %}
        )
    {% endcall %}
{% endtest %}

{# For an evaluated node. The newest run usually still awaits its outcomes, so accuracy counts as
   measured if any run has a verdict. #}
{% test no_decay(model, max_decay=none, allow_unmeasured=false) %}
    {% set has_verdict = "status in ('stable', 'inconclusive', 'decayed', 'better than training')" %}
    {% set kind = "if(metric in ('observed_to_expected', 'bias'), 'calibration', 'decay')" %}
    {% call trustsql._gate(model, allow_unmeasured) %}
        measured as (select * from {{ model }}),
        unmeasured as (
            select found.*
            from (select 1) as always
            left join measured as found on status is not null and run_id = (select max(run_id) from node_runs)
            where not exists (
                select 1 from trust.evaluations where run_id in (select run_id from node_runs) and {{ has_verdict }}
                union all
                select 1 from trust.evaluation_slices where run_id in (select run_id from node_runs) and {{ has_verdict }}
            )
        ),
        found as ({{ trustsql._findings(model, ['decay', 'calibration'], has_rows=false) }}),
        offending as (
            {% if max_decay is none %}
                select found.*, metric, value, baseline, decay, status
                from found
                left join measured on measured.run_id = found.run_id and status = 'decayed' and kind = {{ kind }}
                where not is_acknowledged
            {% else %}
                select * from measured
                where status in ('stable', 'decayed') and {{ kind }} = 'decay' and decay > {{ max_decay | float }}
                    and (
                        run_id = (select max(run_id) from measured where {{ has_verdict }})
                        or run_id in (select run_id from found)
                    )
                    and not {{ trustsql._is_acknowledged("found.kind = 'decay'") }}
                union all by name
                select * from found where kind = 'calibration' and not is_acknowledged
            {% endif %}
        )
    {% endcall %}
{% endtest %}

{# For a trained node. Tests its production version. #}
{% test calibrated(model, max_error=0.05, allow_unmeasured=false) %}
    {% set is_measured = "coalesce(calibration_band not in ('not measured', 'not enough data'), false)" %}
    select found.*
    from (select 1) as always
    left join (
        select model, version, calibration, calibration_error, calibration_band, holdout_rows
        from {{ model }}
        where is_production
    ) as found on true
    where {{ not trustsql._is_empty_run() }}
        and if({{ is_measured }}, calibration_error > {{ max_error | float }}, {{ not allow_unmeasured }})
{% endtest %}

{# The caller defines the CTEs `offending` and `unmeasured`. #}
{% macro _gate(model, allow_unmeasured) %}
    with node_runs as (select distinct run_id from {{ model }}),
    {{ caller() }}
    select * from offending
    {% if not allow_unmeasured and not trustsql._is_empty_run() %}
        union all by name
        select * from unmeasured
    {% endif %}
{% endmacro %}

{# The findings whose rows are in the node. #}
{% macro _findings(model, kinds, has_rows=true) %}
    select * from trust.findings
    where kind in ('{{ kinds | join("', '") }}')
        and list_has_any(held_by, (select list(run_id) from node_runs))
        {% if has_rows %}and {{ trustsql._has_dates(model) }}{% endif %}
{% endmacro %}

{# The measurements behind findings whose rows a later run wrote again, perhaps among clean ones. #}
{% macro _of_rewritten_runs(view, column) %}
    select * from trust.{{ view }}
    where run_id not in (select run_id from node_runs)
        and (run_id, {{ column }}) in (select run_id, feature from found)
{% endmacro %}

{# Whether the node has a row from `first_at` to `last_at`, if its rows are dated. So a day that
   `where:` leaves out, or that was deleted, does not fail. With `of_run`, the row must be that run's. #}
{% macro _has_dates(model, of_run=none) %}
    true
    {% for column, sql_type in trustsql._date_columns(model) %}
        {% set quoted = '"' ~ column | replace('"', '""') ~ '"' %}
        and (
            lower(as_of_column) is distinct from lower({{ trustsql._text(column) }})
            or exists (
                select 1
                from (
                    select distinct cast({{ "timezone('UTC', " ~ quoted ~ ")" if 'ZONE' in sql_type else quoted }} as date) as held_day,
                        run_id as held_run
                    from {{ model }}
                )
                where held_day between cast(first_at as date) and cast(last_at as date)
                    {% if of_run %}and held_run = {{ of_run }}{% endif %}
            )
        )
    {% endfor %}
{% endmacro %}

{% macro _date_columns(model) %}
    {# The node need not exist when the test is only compiled. #}
    {% if not execute or flags.WHICH not in ('build', 'test', 'retry') %}{{ return([]) }}{% endif %}
    {% set query %}
        select column_name, column_type
        from (describe select * from {{ model }})
        where regexp_matches(column_type, '^(DATE|TIMESTAMP[A-Z_ ]*)$')
            and lower(column_name) in (select lower(as_of_column) from trust.runs)
            {# A monitored node lists its runs, and not their rows. #}
            and not exists (select 1 from (describe select * from {{ model }}) where column_name = 'row_storage')
    {% endset %}
    {{ return(run_query(query).rows) }}
{% endmacro %}

{# Whether a measurement that is past the test's own limit has been acknowledged. #}
{% macro _is_acknowledged(is_same) -%}
    exists (select 1 from found where found.run_id = measured.run_id and is_acknowledged and {{ is_same }})
{%- endmacro %}

{% macro _is_empty_run() %}
    {{ return(invocation_args_dict.get('empty', false)) }}
{% endmacro %}
