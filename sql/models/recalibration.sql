{# The rows that have an outcome and are new to the version. A key's rows share their hash, so they
   fall in the same half. These may be a version's holdout, so the hash is neither that by which
   `train` splits nor that of another version's recalibration. #}
{% macro hashed(rows, target, keys, version, was_fitted) %}
select *, md5(concat_ws(chr(31), 'recalibrate', {{ version }}{% for key in keys %}, {{ key | name }}{% endfor %})) as _trust_hash
from {{ rows }}
where {{ target | name }} is not null and not coalesce({{ was_fitted }}, false)
{% endmacro %}

{% macro half(hashed, is_holdout, limit) %}
select * exclude (_trust_hash)
from {{ hashed }}
where (_trust_hash < '8') = {{ is_holdout }}
order by _trust_hash
limit {{ limit }}
{% endmacro %}

{# Two tables of fitted rows as one. `as_text` are the columns whose types differ. #}
{% macro both_fitted(first, second, as_text) %}
{% for table in [first, second] %}
select *
    {% if as_text %}replace ({% for column in as_text %}cast({{ column | name }} as varchar) as {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}){% endif +%}
from {{ table }}
{% if loop.first %}union all by name{% endif +%}
{% endfor %}
{% endmacro %}
