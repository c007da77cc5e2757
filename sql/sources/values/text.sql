{# How any value is read as text. #}

{% macro trimmed(value) -%}
trim(cast({{ value }} as varchar), e' \t\r\n' || chr(160))
{%- endmacro %}

{# Text that stands for a missing value, unless the model knows it as a category. #}
{% set category_markers = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "\\n"] %}
{# Text that stands for a missing number. As categories, "none" and "-" often are real answers. #}
{% set markers = category_markers + ["none", "-"] %}
{% macro is_marker(text, among=markers) -%}
(lower({{ text }}) in ({% for marker in among %}{{ marker }}{% if not loop.last %}, {% endif %}{% endfor %}))
{%- endmacro %}

{% macro is_missing(value) -%}
(coalesce({{ trimmed(value) }}, '') in ('', 'nan', 'NaN', '-nan'))
{%- endmacro %}

{# The same in any letter case, however accents are stored, and with a no-break space for a space. #}
{% macro folded(text) -%}
replace(replace(replace(replace(lower(replace(nfc_normalize({{ text }}), 'İ', 'i')), 'ß', 'ss'), 'ς', 'σ'), 'ı', 'i'), chr(160), ' ')
{%- endmacro %}

{# The form in which categories and labels are compared. NULL means missing. #}
{% macro match_key(value) -%}
case when not {{ is_missing(value) }} then regexp_replace(regexp_replace(regexp_replace(
    {{ folded(trimmed(value)) }}, '^(yes|true)$', '1'), '^(no|false|-0(\.0+)?)$', '0'), '^(-?\d+)\.0+$', '\1'
) end
{%- endmacro %}

{# A group's key: the match key, unless the value is one of the spellings `exact`. #}
{% macro group_key(value, exact) -%}
{% if exact %}
case
    when {{ trimmed(value) }} in ({% for each in exact %}{{ each }}{% if not loop.last %}, {% endif %}{% endfor %})
    then chr(31) || {{ trimmed(value) }}
    else {{ match_key(value) }}
end
{%- else %}{{ match_key(value) }}{% endif %}
{%- endmacro %}
