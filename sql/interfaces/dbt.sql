{% import "engines/fragments.sql" as engine %}

{# The query may end with a comment. #}
{% macro subquery(query) -%}
(
{{ query }}
)
{%- endmacro %}

{% macro shape(columns) %}
select {% for column, type in columns.items() %}cast(null as {{ type }}) as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
limit 0
{% endmacro %}

{% macro conformed(rows, kept, nulls) %}
select {% for column in kept %}{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}
{% for column, type in nulls.items() %}, cast(null as {{ type }}) as {{ column | name }}{% endfor +%}
from {{ rows }}
{% endmacro %}

{% macro view_of(view, rows) %}
create or replace view {{ view }} as select * from {{ rows }}
{% endmacro %}

{# A key is SQL, as it is to dbt. #}
{% macro repeated_keys(batch, keys) %}
select count(*) from (
    select 1 from {{ batch }}
    where {% for key in keys %}({{ key }}) is not null{% if not loop.last %} and {% endif %}{% endfor +%}
    group by {% for key in keys %}({{ key }}){% if not loop.last %}, {% endif %}{% endfor +%}
    having count(*) > 1
)
{% endmacro %}

{# The table's rows that a batch replaces. The aliases are those that dbt gives to predicates. #}
{% macro matching(table, batch, keys, predicates, is_merge) %}
{% if is_merge %}
{{ table }} as dbt_internal_dest
where exists (
    select 1 from {{ batch }} as dbt_internal_source
    where {% for key in keys %}dbt_internal_source.{{ key }} = dbt_internal_dest.{{ key }}{% if not loop.last %} and {% endif %}{% endfor %}
    {% for predicate in predicates %} and ({{ predicate }}){% endfor +%}
)
{% else %}
{{ table }} as dbt_incremental_target
where ({% for key in keys %}({{ key }}){% if not loop.last %}, {% endif %}{% endfor %}) in (
    select {% if keys | length > 1 %}row{% endif %}({% for key in keys %}({{ key }}){% if not loop.last %}, {% endif %}{% endfor %}) from {{ batch }}
)
{% for key in keys %} and ({{ key }}) is not null{% endfor %}
{% for predicate in predicates %} and ({{ predicate }}){% endfor %}
{% endif %}
{% endmacro %}

{% macro count_by_run(matching) %}
select run_id, count(*) as row_count from {{ matching }}
group by run_id
{% endmacro %}

{% macro delete(matching) %}
delete from {{ matching }}
{% endmacro %}

{% macro period_hashes(rows, moment, period, columns) %}
select {{ engine.row_hash(columns) }} as row_hash from ({{ rows }})
{% if moment is not none %}where {{ moment }} between {{ period.first_at }} and {{ period.last_at }}{% endif +%}
{% endmacro %}

{# The share of a period's rows that have an equal in a table, and what wrote those. #}
{% macro holders(hashes, table, columns) %}
select
    count(distinct row_hash) filter (run_id is not null) / count(distinct row_hash) as share,
    list(distinct run_id) filter (run_id is not null) as run_ids,
    arg_max(model_version, run_id) as version
from (select distinct row_hash from ({{ hashes }}))
left join (select {{ engine.row_hash(columns) }} as row_hash, run_id, model_version from {{ table }}) using (row_hash)
{% endmacro %}

{% macro unchanged_rows(hashes, table, columns) %}
select * from {{ table }} where {{ engine.row_hash(columns) }} in ({{ hashes }})
{% endmacro %}
