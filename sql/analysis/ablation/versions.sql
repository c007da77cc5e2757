{# Versions of the training table. Each is a query in brackets, with the table's own columns. #}
{% import "analysis/ablation/sets.sql" as sets %}
{% import "engines/tables.sql" as tables %}
{% import "sources/values/text.sql" as text %}

{% macro without(rows, removed) %}
(select * from {{ rows }} where _trust_position not in ({{ sets.positions(removed) }}))
{% endmacro %}

{% macro columns_of(rows, columns) %}
select {{ tables.names(columns) }} from {{ rows }}
{% endmacro %}

{% macro shown(rows, columns) %}
{{ columns_of(rows, columns) }} order by _trust_position
{% endmacro %}

{% macro to_parquet(query, path) %}
copy ({{ query }}) to {{ path }} (format parquet)
{% endmacro %}

{% macro repaired(rows, alias, failures, values) %}
(
    select * replace (
    {% for column, value in values.items() %}
        case
            when _trust_position in ({{ sets.positions(failures) }}) then {{ value }}
            else {{ column | name }}
        end as {{ column | name }}{% if not loop.last %},{% endif +%}
    {% endfor %}
    )
    from {{ rows }} as {{ alias | name }}
)
{% endmacro %}

{# Clean rows to corrupt, each with its turn and a random number of its own. #}
{% macro picked(rows, dirty, seed, count) %}
select _trust_position, _trust_turn, {{ sets.chance(seed, "value") }} as _trust_chance
from (
    select *, row_number() over (order by {{ sets.chance(seed, "inject") }}, _trust_position) as _trust_turn
    from {{ without(rows, dirty) }}
)
where _trust_turn <= {{ count }}
{% endmacro %}

{% macro corrupted(rows, alias, picked, column, value) %}
(
    select * exclude (_trust_turn, _trust_chance) replace (
        case when _trust_turn is not null then {{ value }} else {{ column | name }} end as {{ column | name }}
    )
    from {{ rows }} as {{ alias | name }}
    left join {{ picked }} using (_trust_position)
)
{% endmacro %}

{# A copy has its original's position, and comes after every row of the source. #}
{% macro duplicated(rows, picked, after) %}
(
    select * from {{ rows }}
    union all
    select * replace (_trust_order + {{ after }} as _trust_order)
    from {{ rows }}
    where _trust_position in ({{ sets.positions(picked) }})
)
{% endmacro %}

{% macro chance() %}_trust_chance{% endmacro %}

{% macro null_value(column, sql_type) %}null{% endmacro %}

{# Each picked row takes the next one's value, and the last takes the first's. #}
{% macro shuffle_value(column, sql_type) %}
{% set turns %}over (partition by _trust_turn is null order by _trust_turn){% endset %}
case
    when lead(_trust_turn) {{ turns }} is null then first_value({{ column | name }}) {{ turns }}
    else lead({{ column | name }}) {{ turns }}
end
{% endmacro %}

{# The first half of the value's text. #}
{% macro truncate_value(column, sql_type) %}
{% set whole %}cast({{ column | name }} as varchar){% endset %}
try_cast(left({{ whole }}, (length({{ whole }}) + 1) // 2) as {{ sql_type }})
{% endmacro %}

{% macro classes(rows, column) %}
select
    list(match_key order by match_key) as _trust_keys,
    list(label order by match_key) as _trust_labels
from (
    select {{ text.match_key(column | name) }} as match_key, min({{ column | name }}) as label
    from {{ rows }}
    group by 1
)
where match_key is not null
{% endmacro %}

{# Any class but the row's own, each as likely as the rest. #}
{% macro other_class(classes, column) %}
{% set keys %}(select _trust_keys from {{ classes }}){% endset %}
(select _trust_labels from {{ classes }})[
    1 + (
        list_position({{ keys }}, {{ text.match_key(column | name) }})
        + cast(floor(_trust_chance * (len({{ keys }}) - 1)) as integer)
    ) % len({{ keys }})
]
{% endmacro %}

{% macro caught(rows, alias, passes, picked) %}
select count(*) from {{ picked }} where _trust_position in ({{ sets.failures(rows, alias, passes) }})
{% endmacro %}
