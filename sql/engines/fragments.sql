{# SQL that is particular to DuckDB. engines/spark/dialect.py translates each of these forms. #}

{# NULL for a value that is none of these texts. #}
{% macro as_enum(value, texts) -%}
try_cast({{ value }} as enum({% for text in texts %}{{ text }}{% if not loop.last %}, {% endif %}{% endfor %}))
{%- endmacro %}

{# A value's position among the texts, from 0, or NULL.
   A cast to ENUM is one hash lookup per distinct value of a stored column.
   But for each value that it lacks, DuckDB spells out the whole type in an error that nobody reads. #}
{% macro position_in(texts) -%}
{% if texts | length > 500 -%}
{% set table = texts | buckets %}
cast(nullif(left(split_part(
    {{ table }}[cast('0x' || left(md5({{ caller() }}), 8) as bigint) % {{ table | length }} + 1],
    md5({{ caller() }}),
    2
), 7), '') as integer)
{%- elif texts -%}
cast(enum_code({{ as_enum(caller(), texts) }}) as integer)
{%- else %}null{% if false %}{{ caller() }}{% endif %}{% endif %}
{%- endmacro %}

{# About one row in `step` of a table, the same ones each time. #}
{% macro is_sampled(step) -%}
hash(rowid) % {{ step }} = 0
{%- endmacro %}

{% macro row_hash(columns) -%}
hash({% for column, type in columns.items() %}try_cast({{ column | name }} as {{ type }}){% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}

{# Changes when any value does, but not with the order of the rows. #}
{% macro fingerprint(columns) -%}
cast(coalesce(sum({{ row_hash(columns) }}), 0) as varchar)
{%- endmacro %}

{# A fixed hash. Two fingerprints can be compared only if their releases of DuckDB agree on it. #}
{% macro hash_probe() -%}
cast(hash('a text longer than twelve bytes', 'short', 1, 0.5e0, [true], null, date '2020-01-01') as varchar)
{%- endmacro %}
