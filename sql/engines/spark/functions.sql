{# DuckDB's functions in Spark SQL, where sqlglot has no spelling or one that means something else.
   A macro has the name that sqlglot gives the function, and its arguments are Spark SQL already. #}

{% macro isinf(x) %}(abs({{ x }}) = double('inf')){% endmacro %}
{% macro is_inf(x) %}{{ isinf(x) }}{% endmacro %}
{% macro is_nan(x) %}(double({{ x }}) = double('nan')){% endmacro %}
{% macro isfinite(x) %}(abs({{ x }}) < double('inf')){% endmacro %}

{# Spark's own give a BIGINT, so 0 for NaN and an error for 1e300. #}
{% macro floor(x) %}(rint({{ x }}) - if(rint({{ x }}) > {{ x }}, 1, 0)){% endmacro %}
{% macro ceil(x) %}(rint({{ x }}) + if(rint({{ x }}) < {{ x }}, 1, 0)){% endmacro %}

{% macro divided(x, y) %}if({{ y }} = 0, {{ x }} * double('inf'), double({{ x }}) / {{ y }}){% endmacro %}

{% macro element(list, position) %}get({{ list }}, int({{ position }}) - 1){% endmacro %}
{% macro list_position(list, x) %}nullif(array_position({{ list }}, {{ x }}), 0){% endmacro %}
{% macro list_dot_product(a, b) %}aggregate(zip_with({{ a }}, {{ b }}, (_a, _b) -> _a * _b), 0d, (_a, _b) -> _a + _b){% endmacro %}

{% macro position_among(x, texts) -%}
try_element_at(map({% for text in texts %}{{ text }}, {{ loop.index0 }}{% if not loop.last %}, {% endif %}{% endfor %}), {{ x }})
{%- endmacro %}

{# Spark's hash passes over a NULL, so it could not tell which column held it. #}
{% macro hash() -%}
xxhash64({% for x in varargs %}{{ x }}, if({{ x }} is null, {{ loop.index }}, null){% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}

{# Only the high 32 bits are summed, so that 4 billion rows cannot overflow a BIGINT. #}
{% macro sum_of_hashes(x) %}sum(shiftright({{ x }}, 32)){% endmacro %}

{# It rises in the rows' order, with gaps. Consecutive numbers would put every row through one task. #}
{% macro row_position() %}(monotonically_increasing_id() + 1){% endmacro %}

{# Spark has no Unicode normalization, so a letter with a combining accent is a value of its own. #}
{% macro nfc_normalize(x) %}{{ x }}{% endmacro %}

{% macro row() %}struct({% for x in varargs %}{{ x }}{% if not loop.last %}, {% endif %}{% endfor %}){% endmacro %}
{% macro error(message) %}raise_error({{ message }}){% endmacro %}
{% macro from_hex(digits, type) %}cast(conv({{ digits }}, 16, 10) as {{ type }}){% endmacro %}

{# The session is in UTC while a statement runs. #}
{% macro in_utc(moment) %}cast({{ moment }} as timestamp_ntz){% endmacro %}
{% macro time_to_unix(moment) %}(unix_micros(cast({{ moment }} as timestamp)) / 1e6){% endmacro %}
{% macro truncated(unit, moment) %}cast(date_trunc({{ unit }}, {{ moment }}) as timestamp_ntz){% endmacro %}
{% macro day_of_week(moment) %}(dayofweek({{ moment }}) - 1){% endmacro %}
{% macro dayofweek_iso(moment) %}(weekday({{ moment }}) + 1){% endmacro %}
{% macro days_between(start, end) %}datediff(cast({{ end }} as date), cast({{ start }} as date)){% endmacro %}
{% macro to_months(count) %}make_ym_interval(0, {{ count }}){% endmacro %}
{% macro to_seconds(count) %}make_dt_interval(0, 0, 0, {{ count }}){% endmacro %}

{% macro cast(x, type) %}cast({{ x }} as {{ type }}){% endmacro %}
{% macro call(function) %}{{ function }}({% for x in varargs %}{{ x }}{% if not loop.last %}, {% endif %}{% endfor %}){% endmacro %}

{# Java writes 10000000 as 1.0E7, and DuckDB keeps exponents for what is past 1e16 or below 1e-4. #}
{% macro float_as_text(x) -%}
{% set text %}string({{ x }}){% endset %}
case
    when not contains({{ text }}, 'E') then replace(lower({{ text }}), 'infinity', 'inf')
    when {{ text }} rlike 'E(-4|[7-9]|1[0-5])$'
    then regexp_replace(string(cast({{ text }} as decimal(38, 22))), r'(\.\d+?)0*$', '$1')
    else regexp_replace(regexp_replace(
        regexp_replace({{ text }}, r'(\.0)?E', 'e'), r'e(\d)', 'e+$1'), r'e-(\d)$', 'e-0$1')
end
{%- endmacro %}

{% macro anything_as_text(x) -%}
if(typeof({{ x }}) in ('double', 'float'), {{ float_as_text(x) }}, string({{ x }}))
{%- endmacro %}

{# In a cast to an integer, DuckDB rounds and Spark truncates. #}
{% macro rounded(cast, x, type) -%}
if(
    typeof({{ x }}) in ('double', 'float'),
    {{ cast }}(rint(double({{ x }})) as {{ type }}),
    {{ cast }}(round({{ cast }}({{ x }} as decimal(38, 9))) as {{ type }})
)
{%- endmacro %}

{# DuckDB changes the case of each letter alone, and into one letter. #}
{% macro lower(x) %}lower(replace(replace({{ x }}, 'İ', 'i'), 'Σ', 'σ')){% endmacro %}
{% macro upper(x) %}upper(replace({{ x }}, 'ß', 'ẞ')){% endmacro %}

{# DuckDB reads 1_000. #}
{% macro without_underscores(x) %}regexp_replace({{ x }}, r'(?<=\d)_(?=\d)', ''){% endmacro %}

{# Java would read the seat 12F and the code 0x1p3 as numbers. #}
{% macro text_as_number(x) -%}
if({{ x }} rlike r'[\d.][dDfF]\s*$|[xX]', null, try_cast({{ without_underscores(x) }} as double))
{%- endmacro %}

{% macro anything_as_number(x) -%}
{% set text %}string({{ x }}){% endset %}
if(typeof({{ x }}) = 'boolean', double({{ text }} = 'true'), {{ text_as_number(text) }})
{%- endmacro %}

{% macro like(x, pattern, operator) %}({{ x }} {{ operator }} replace({{ pattern }}, '\\', '\\\\')){% endmacro %}

{% macro asof_join(side, table, nearest, equal) %} {{ side }} asof join {{ table }} match_condition({{ nearest }}) on {{ equal }}{% endmacro %}

{% macro side_by_side(lists, names) -%}
inline({{ call("arrays_zip" | safe, *lists) }}) as {{ call("" | safe, *names) }}
{%- endmacro %}

{# See engines/spark/quantiles.py. `places` are the positions in `ranges` of each range's low and high edge. #}
{% macro sketch(x, shares, accuracy, name) -%}
approx_percentile(nanvl(double({{ x }}), double('inf')), {{ call("array" | safe, *shares) }}, {{ accuracy }}) as {{ name }}
{%- endmacro %}

{% macro narrowed(x, ranges, places) -%}
case
{% for low, high in places | batch(2) %}
    when {{ x }} <= {{ ranges }}[{{ high }}] then greatest({{ x }}, {{ ranges }}[{{ low }}])
{% endfor %}
    when {{ x }} is not null then {{ ranges }}[{{ places[-1] }}]
end
{%- endmacro %}
