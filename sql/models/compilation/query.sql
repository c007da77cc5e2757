{# A compiled model as one SELECT. Each of `steps` has the columns that it `keeps` from the step
   before, and those that it `adds`. `columns` are the table's, by the names that the steps use.

   exclude, except  Every step carries the table's columns, and the last drops its own.
   lateral          The steps run for each row. `offset 0` stops PostgreSQL from merging them, which
                    would copy an expression to every place that uses it.
   join             SQLite has neither. The steps score each distinct row, and the table is joined
                    to the answers.

   Where the table has a column of a name that is `added`, a view in DuckDB or SQLite would rename the
   answer, and give the table's old value under its name. So their first step fails on such a table. #}

{% macro listed(parts) %}
{% for part in parts %}
        {{ part }}{% if not loop.last %},{% endif +%}
{% endfor %}
{% endmacro %}

{% macro named(sql, name) %}{{ sql }} as {{ name }}{% endmacro %}

{% macro later_steps(steps, keeps_all, fence) %}
{% for step in steps %}
, _trust_step_{{ loop.index }} as (
    select
{{ listed((["*" | safe] if keeps_all else step.keeps) + step.adds) }}    from _trust_step_{{ loop.index0 }}{{ fence }}
)
{% endfor %}
{% endmacro %}

{# COLUMNS cannot call error(), but a cast that fails shows its text. #}
{% macro own_columns(added) -%}
columns(lambda _trust_name: cast(case
        when list_contains({{ added }}, lower(_trust_name))
        then 'The table has the column ' || _trust_name || ', which this query adds. Score a view that renames it or leaves it out.'
        else 'true'
    end as boolean))
{%- endmacro %}

{% macro query(shape, source, columns, steps, names, answers, added, dialect) %}
{% set last %}_trust_step_{{ steps | length }}{% endset %}
{% if shape == "lateral" %}
{% set fence = (" offset 0" if dialect == "postgres" else "") | safe %}
select _trust_source.*, _trust_answer.*
from {{ source }} as _trust_source
cross join lateral (
with _trust_step_0 as (
    select {% for name, column in columns.items() %}_trust_source.{{ column }} as {{ name }}{% if not loop.last %}, {% endif %}{% endfor %}{{ fence }}
)
{{ later_steps(steps, false, fence) }}
select
{{ listed(answers) }}from {{ last }}{{ fence }}
) as _trust_answer
{% elif shape == "join" %}
with _trust_step_0 as (
    select distinct {% for name, column in columns.items() %}_trust_source.{{ column }} collate binary as {{ name }}{% if not loop.last %}, {% endif %}{% endfor +%}
    from {{ source }} as _trust_source
    -- If a name is ambiguous here, the table has a column that this query adds. Score a view without it.
    cross join (select {% for name in added %}0 as {{ name | name }}{% if not loop.last %}, {% endif %}{% endfor %})
    where 0 in ({% for name in added %}{{ name | name }}{% if not loop.last %}, {% endif %}{% endfor %})
)
{{ later_steps(steps, false, " limit -1 offset 0" | safe) }}
select
    _trust_source.*,
{{ listed(answers) }}from {{ source }} as _trust_source
left join {{ last }} on ({{ columns | join(", ") }}) is ({% for column in columns.values() %}_trust_source.{{ column }} collate binary{% if not loop.last %}, {% endif %}{% endfor %})
{% else %}
with _trust_step_0 as (
    select {{ own_columns(added) if dialect == "duckdb" else "*" | safe }}{% for name, column in columns.items() %}, _trust_source.{{ column }} as {{ name }}{% endfor +%}
    from {{ source }} as _trust_source
)
{{ later_steps(steps, true, "" | safe) }}
select
    * {{ shape | safe }} ({{ names | join(", ") }}),
{{ listed(answers) }}from {{ last }}
{% endif %}
{% endmacro %}

{# A macro's parameter hides a column of its name, so it has one that no column has. #}
{% macro macro_source() %}query_table(_trust_table){% endmacro %}

{% macro create_macro(name, query) %}
create or replace macro {{ name }}(_trust_table) as table
{{ query }}
{% endmacro %}

{% macro comment_on_macro(name, comment) %}
comment on macro table {{ name }} is {{ comment }}
{% endmacro %}

{% macro find_macro(name) %}
select internal as is_built_in, comment
from duckdb_functions()
where lower(function_name) = lower({{ name.name }}) and function_type in ('table', 'table_macro')
    and (internal or (database_name = {{ name.database }} and schema_name = {{ name.schema }}))
{% endmacro %}

{# The model that was last stored as this macro. #}
{% macro exporter(macro) %}
select arg_max(model, logged_at)
from {{ trust }}.audit
where event = 'ml.export' and lower(details ->> 'macro') = lower({{ macro }})
{% endmacro %}

{# `rows` are lists of SQL values. #}
{% macro rows_of(names, rows) -%}
({% for row in rows %}select {% for value in row %}{{ value }} as {{ names[loop.index0] | name }}{% if not loop.last %}, {% endif %}{% endfor %}{% if not loop.last %} union all {% endif %}{% endfor %})
{%- endmacro %}

{% macro cast(text, type) %}cast({{ text }} as {{ type | safe }}){% endmacro %}

{% macro first_rows(table, most) %}(select * from {{ table }} limit {{ most }}){% endmacro %}

{% macro count_differing(rows) %}
select count(*) from ({{ rows }})
where _trust_refused = 0 and not coalesce(
    abs(_trust_found - _trust_expected) <= 1e-12 * abs(_trust_expected),
    _trust_found is null and _trust_expected is null
)
{% endmacro %}
