{# How any value is read as text. #}

{% macro trimmed(value) -%}
trim(cast({{ value }} as varchar), ' ' || chr(9) || chr(10) || chr(13) || chr(160))
{%- endmacro %}

{# Text that stands for a missing number. #}
{% macro is_marker(text) -%}
(lower({{ text }}) in ('', 'na', 'n/a', '#n/a', '<na>', 'nan', 'null', 'none', '?', '-', '.', '\n'))
{%- endmacro %}

{# The form in which categories, labels and keys are compared. NULL means missing. #}
{% macro match_key(value) -%}
case
    when {{ trimmed(value) }} in ('', 'nan', 'NaN', '-nan') then null
    when lower({{ trimmed(value) }}) in ('yes', 'true') then '1'
    when lower({{ trimmed(value) }}) in ('no', 'false') then '0'
    else regexp_replace(lower({{ trimmed(value) }}), '^(-?\d+)\.0+$', '\1')
end
{%- endmacro %}

{% macro match_keys(values) %}
select [{% for value in values %}{{ match_key(value) }}, {% endfor %}]
{% endmacro %}
