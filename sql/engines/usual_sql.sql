{% macro changed_setting() %}
select case
    when current_setting('default_order') ilike 'desc%' then 'default_order'
    when current_setting('default_null_order') not ilike 'nulls_last' then 'default_null_order'
    when current_setting('default_collation') not in ('', 'binary') then 'default_collation'
    when current_setting('integer_division') then 'integer_division'
end
{% endmacro %}
