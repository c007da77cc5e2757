{# For the JSON API, through the table functions, which write nothing. #}

{% macro predict(model, source, version, reasons, toward, method, inputs) %}
select * exclude (_trust_position{% for column in inputs %}, {{ column | name }}{% endfor %})
from {{ trust }}.predict(
    {{ model }}, {{ source }},
    version := {{ version }}, reasons := {{ reasons }}, toward := {{ toward }}, method := {{ method }}
)
order by _trust_position
{% endmacro %}

{% macro psi(model, source, version) %}
select * from {{ trust }}.psi({{ model }}, {{ source }}, version := {{ version }})
{% endmacro %}

{% macro first(source, count) %}
(select * from {{ source }} where _trust_position < {{ count }})
{% endmacro %}
