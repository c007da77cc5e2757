{% macro latest(model, version, kind) %}
select * from {{ trust }}._causes
where model = {{ model }} and version = {{ version }} and kind = {{ kind }}
qualify cause_id = max(cause_id) over (partition by feature)
{% endmacro %}

{% macro next_cause() %}
select coalesce(max(cause_id), 0) + 1 from {{ trust }}._causes
{% endmacro %}

{% macro close(model, kind, now) %}
update {{ trust }}._causes set recovered_at = {{ now }}
where model = {{ model }} and kind = {{ kind }} and recovered_at is null
{% endmacro %}
