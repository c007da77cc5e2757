{# The pieces of a compiled model, in DuckDB's SQL. sqlglot spells them for the other dialects, and
   the result is put in lower case. Each takes operands that need no brackets, and gives one.
   A form that gives a number gives NULL if an operand is NULL, and none stops the query. #}

{% macro double(digits) %}{{ digits }}{% endmacro %}
{% macro infinity() %}cast('inf' as double){% endmacro %}
{% macro minus_infinity() %}cast('-inf' as double){% endmacro %}
{% macro nan() %}cast('nan' as double){% endmacro %}
{% macro as_double(x) %}cast({{ x }} as double){% endmacro %}
{% macro as_whole(x) %}cast({{ x }} as bigint){% endmacro %}
{% macro as_text(x) %}cast({{ x }} as varchar){% endmacro %}

{# Conditions #}
{% macro equals(a, b) %}({{ a }} = {{ b }}){% endmacro %}
{% macro differs(a, b) %}({{ a }} <> {{ b }}){% endmacro %}
{% macro is_below(a, b) %}({{ a }} < {{ b }}){% endmacro %}
{% macro is_at_most(a, b) %}({{ a }} <= {{ b }}){% endmacro %}
{% macro is_above(a, b) %}({{ a }} > {{ b }}){% endmacro %}
{% macro is_at_least(a, b) %}({{ a }} >= {{ b }}){% endmacro %}
{% macro is_null(x) %}({{ x }} is null){% endmacro %}
{% macro is_present(x) %}({{ x }} is not null){% endmacro %}
{% macro is_false(x) %}(not {{ x }}){% endmacro %}
{% macro is_like(x, pattern) %}({{ x }} like {{ pattern }}){% endmacro %}
{% macro has_bit(bits, mask) %}(({{ bits }} & {{ mask }}) <> 0){% endmacro %}
{% macro bit(code, first, count) %}case when {{ code }} >= {{ first }} and {{ code }} < {{ first }} + {{ count }} then cast(1 as bigint) << ({{ code }} - {{ first }}) else 0 end{% endmacro %}

{# Arithmetic #}
{% macro add(a, b) %}({{ a }} + {{ b }}){% endmacro %}
{% macro subtract(a, b) %}({{ a }} - {{ b }}){% endmacro %}
{% macro multiply(a, b) %}({{ a }} * {{ b }}){% endmacro %}
{% macro divide(a, b) %}({{ a }} / nullif({{ b }}, 0)){% endmacro %}
{% macro absolute(x) %}abs({{ x }}){% endmacro %}
{% macro floor(x) %}floor({{ x }}){% endmacro %}
{% macro larger(a, b) %}case when {{ a }} >= {{ b }} then {{ a }} when {{ a }} < {{ b }} then {{ b }} end{% endmacro %}
{% macro smaller(a, b) %}case when {{ a }} <= {{ b }} then {{ a }} when {{ a }} > {{ b }} then {{ b }} end{% endmacro %}
{% macro logarithm(x) %}case when {{ x }} > 0 then ln({{ x }}) end{% endmacro %}
{% macro root(x) %}case when {{ x }} >= 0 then sqrt({{ x }}) end{% endmacro %}
{# PostgreSQL stops at a result that is too small or too large for a double. #}
{% macro exponential(x) %}case when {{ x }} < -600 then 0 when {{ x }} < 709 then exp({{ x }}) end{% endmacro %}
{% macro sigmoid(x) %}case when {{ x }} < -600 then 0 when {{ x }} > 600 then 1 else 1 / (1 + exp(0 - {{ x }})) end{% endmacro %}
{% macro power(x, y) -%}
case when {{ x }} > 0 or ({{ x }} = 0 and {{ y }} >= 0) or ({{ x }} < 0 and {{ y }} = floor({{ y }})) then power({{ x }}, {{ y }}) end
{%- endmacro %}
{% macro first_present(a, b) %}coalesce({{ a }}, {{ b }}){% endmacro %}
{% macro unless(a, b) %}nullif({{ a }}, {{ b }}){% endmacro %}
{% macro greatest() %}greatest({{ varargs | join(", ") }}){% endmacro %}
{% macro least() %}least({{ varargs | join(", ") }}){% endmacro %}

{# Text #}
{% macro trimmed(text) %}trim({{ text }}, ' ' || chr(9) || chr(13) || chr(10) || chr(160)){% endmacro %}
{% macro without_zeros(text) %}rtrim({{ text }}, '0'){% endmacro %}
{% macro lower(text) %}lower({{ text }}){% endmacro %}
{% macro upper(text) %}upper({{ text }}){% endmacro %}
{% macro trim(text, characters) %}trim({{ text }}, {{ characters }}){% endmacro %}
{% macro replace(text, old, new) %}replace({{ text }}, {{ old }}, {{ new }}){% endmacro %}
{% macro joined(a, b) %}({{ a }} || {{ b }}){% endmacro %}
{% macro length(text) %}length({{ text }}){% endmacro %}
{% macro substring(text, start, count) %}substring({{ text }}, {{ start }}, {{ count }}){% endmacro %}

{# Reading a column of any type. `text` is its value as trimmed text. NULL if it cannot be read. #}
{% macro number_in(column, text) %}try_cast({{ text }} as double){% endmacro %}

{# The same value, where the planner cannot see through to it. Without this, a filter on an answer
   is moved to the table, with a copy of each expression for every use of it. #}
{% macro fenced(x) %}{{ x }}{% endmacro %}
