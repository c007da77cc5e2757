{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}

{# How each of these texts is compared. A long list is far quicker to read as JSON. #}
{% macro compared(texts) %}
select
    {{ text.trimmed("value" | name) }} as trimmed,
    {{ text.match_key("value" | name) }} as match_key,
    {{ text.is_marker(text.trimmed("value" | name)) }} as is_marker
from unnest(from_json({{ {"texts": texts} }}, '{"texts": ["varchar"]}').texts) with ordinality as listed (value, position)
order by position
{% endmacro %}

{% macro gaps(source, column) %}
select
    count_if(value is null) as nulls,
    count_if(value is not null and {{ text.is_missing("value" | name) }}) as blanks,
    count_if(value = 'None') as nones
from (select cast({{ column | name }} as varchar) as value from {{ source }})
{% endmacro %}

{% macro code_counts(source, bound) %}
select {{ coding.code(bound) }} as code, count(*) as row_count
from {{ source }}
group by 1
{% endmacro %}

{% macro as_text(source, column) %}
select cast({{ column | name }} as varchar) as text from {{ source }}
{% endmacro %}

{# The target's values, and labels that only the model has. #}
{% macro labels(source, column, type, others) %}
select {{ column | name }} from {{ source }}
{% for other in others %}
union all
select try_cast({{ other }} as {{ type }})
{% endfor %}
{% endmacro %}

{% macro spread(source, bound) %}
select stddev_pop(value) from (select {{ coding.code(bound) }} as value from {{ source }})
where not isnan(value)
{% endmacro %}
