{% macro tokens_since(events, since) %}
select coalesce(sum(cast(details ->> 'tokens' as bigint)), 0)
from {{ trust }}._audit
where list_contains({{ events }}, event) and logged_at >= {{ since }}
{% endmacro %}
