{# Beside the columns `task` and `holdout_rows` of a version. #}
{% macro calibration_band(error) -%}
case
    when task = 'regression' then null
    when {{ error }} is null then 'not measured'
    when holdout_rows < 500 then 'not enough data'
    when {{ error }} <= 0.05e0 then 'safe for a rule'
    when {{ error }} < 0.15e0 then 'fine for ranking'
    else 'ranks only'
end
{%- endmacro %}
