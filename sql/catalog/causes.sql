{% macro next_cause() %}
select coalesce(max(cause_id), 0) + 1 from {{ trust }}._causes
{% endmacro %}

{# Whoever was sent the cause is also sent its recovery, so `delivered_to` starts again. #}
{% macro recover(cause_id, now) %}
update {{ trust }}._causes
set
    recovered_at = {{ now }},
    is_recovery_to_send = delivered_at is not null,
    delivered_to = case when delivered_at is null then delivered_to else [] end
where cause_id = {{ cause_id }}
{% endmacro %}
