{# Each gives a parenthesised query or a table function, to select from. None of them writes. #}

{% macro predict(model, source, reasons=3, toward=none, method=none, version=none) %}
    {% if execute and trustsql._is_empty_run() %}
        {# The model may not have been trained. #}
        {% do run_query('select 1') %}{# opens this thread's connection #}
        {% set options = {'model': trustsql._name_parts(model), 'reasons': reasons | int, 'toward': toward, 'method': method, 'version': version} %}
        (
            select *
            {%- for column, sql_type in trustsql._ask('added_columns', options=options, target_schema=target.schema).items() if column != 'run_id' %},
                cast(null as {{ sql_type }}) as {{ column }}
            {%- endfor %}
            from {{ source }} limit 0
        )
    {% else %}
        {% call(rows) trustsql._by_name(source) %}
            trust.predict(
                {{ trustsql._text(trustsql._model_name(model)) }}, {{ rows }}, reasons := {{ reasons | int }},
                toward := {{ trustsql._text(toward) }}, method := {{ trustsql._text(method) }},
                version := {{ 'null' if version is none else version | int }}
            )
        {% endcall %}
    {% endif %}
{% endmacro %}

{% macro psi(model, source) %}
    {% if trustsql._is_empty_run() %}
        (select null::varchar as feature, null::double as psi, null::varchar as status, null::bigint as row_count limit 0)
    {% else %}
        {% call(rows) trustsql._by_name(source) %}
            trust.psi({{ trustsql._text(trustsql._model_name(model)) }}, {{ rows }})
        {% endcall %}
    {% endif %}
{% endmacro %}

{# A table function takes a name, and under --sample a ref() is a subquery. #}
{% macro _by_name(source) %}
    {% if (source | string).startswith('(') %}
        (with _trustsql_rows as (select * from {{ source }}) select * from {{ caller("'_trustsql_rows'") }})
    {% else %}
        {{ caller(trustsql._text(source)) }}
    {% endif %}
{% endmacro %}

{# A model is given by the ref() of the node that makes it, or by its name in the catalog. #}
{% macro _model_name(model) %}
    {% if model is string or not execute %}{{ return(model | string) }}{% endif %}
    {% do run_query('select 1') %}{# opens this thread's connection #}
    {{ return(trustsql._ask('model_name', model=trustsql._name_parts(model), target_schema=target.schema)) }}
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
