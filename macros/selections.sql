{# Each gives a parenthesised query or a table function, to select from. None of them writes. #}

{% macro predict(model, source, reasons=3, toward=none, method=none, version=none) %}
    trust.predict(
        {{ trustsql._text(trustsql._model_name(model)) }}, {{ trustsql._text(source) }}, reasons := {{ reasons | int }},
        toward := {{ trustsql._text(toward) }}, method := {{ trustsql._text(method) }},
        version := {{ 'null' if version is none else version | int }}
    )
{% endmacro %}

{% macro psi(model, source) %}
    trust.psi({{ trustsql._text(trustsql._model_name(model)) }}, {{ trustsql._text(source) }})
{% endmacro %}

{% macro evaluations(of) %}
    (select * from trust.evaluations where {{ trustsql._runs_of(of) }})
{% endmacro %}

{% macro selection_rates(of) %}
    (select * from trust.fairness where {{ trustsql._runs_of(of) }})
{% endmacro %}

{# A model's runs, by its name; or those in a scored or evaluated node, by its ref(). #}
{% macro _runs_of(of) -%}
    {% if of is string %}model = {{ trustsql._text(of) }}{% else %}run_id in (select run_id from {{ of }}){% endif %}
{%- endmacro %}

{% macro _text(value) -%}
    {% if value is none %}null{% else %}'{{ value | string | replace("'", "''") }}'{% endif %}
{%- endmacro %}
