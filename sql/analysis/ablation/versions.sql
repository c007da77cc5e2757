{# Versions of the training table. Each is a query in brackets, with the table's own columns. #}
{% import "analysis/ablation/sets.sql" as sets %}
{% import "engines/tables.sql" as tables %}
{% import "sources/values/coding.sql" as coding %}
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

{# Clean rows to corrupt, each with its place in a random order and a random number of its own. #}
{% macro picked(rows, dirty, seed, count) %}
select _trust_position, _trust_rank, {{ sets.random_number(seed, "value") }} as _trust_random
from (
    select *, row_number() over (order by {{ sets.random_number(seed, "inject") }}, _trust_position) as _trust_rank
    from {{ without(rows, dirty) }}
)
where _trust_rank <= {{ count }}
{% endmacro %}

{% macro corrupted(rows, alias, picked, column, value) %}
(
    select * exclude (_trust_rank, _trust_random) replace (
        case when _trust_rank is not null then {{ value }} else {{ column | name }} end as {{ column | name }}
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

{% macro random_number() %}_trust_random{% endmacro %}

{% macro null_value(column, sql_type) %}null{% endmacro %}

{# Each picked row takes the next one's value, and the last takes the first's. #}
{% macro shuffle_value(column, sql_type) %}
{% set in_order %}over (partition by _trust_rank is null order by _trust_rank){% endset %}
case
    when lead(_trust_rank) {{ in_order }} is null then first_value({{ column | name }}) {{ in_order }}
    else lead({{ column | name }}) {{ in_order }}
end
{% endmacro %}

{# The first half of the value's text. #}
{% macro truncate_value(column, sql_type) %}
{% set whole %}cast({{ column | name }} as varchar){% endset %}
try_cast(left({{ whole }}, (length({{ whole }}) + 1) // 2) as {{ sql_type }})
{% endmacro %}

{# The code and one spelling of each class that the rows have. #}
{% macro classes(rows, bound) %}
select
    list(code order by match_key, label) as _trust_codes,
    list(label order by match_key, label) as _trust_labels
from (
    select
        {{ coding.code(bound) }} as code,
        min({{ text.match_key(bound.column | name) }}) as match_key,
        min({{ bound.column | name }}) as label
    from {{ rows }}
    group by 1
)
where match_key is not null
{% endmacro %}

{# Any class but the row's own, each as likely as the rest. #}
{% macro other_class(classes, bound) %}
{% set codes %}(select _trust_codes from {{ classes }}){% endset %}
(select _trust_labels from {{ classes }})[
    1 + (
        list_position({{ codes }}, {{ coding.code(bound) }})
        + cast(floor(_trust_random * (len({{ codes }}) - 1)) as integer)
    ) % len({{ codes }})
]
{% endmacro %}

{% macro caught(rows, alias, passes, picked) %}
select count(*) from {{ picked }} where _trust_position in ({{ sets.failures(rows, alias, passes) }})
{% endmacro %}
