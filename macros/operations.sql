{# Each of these goes at the top of a model's SQL. It picks the materialization, and leaves its options in a
   comment for the plugin, so that `state:modified` sees them and `dbt compile` runs nothing. #}

{% macro train(target) %}
    {{- config(materialized='trust_model') -}}
    {{- trustsql._request('train', dict(kwargs, target=target)) -}}
{% endmacro %}

{% macro score(model, incremental=false) %}
    {{- config(materialized='trust_incremental' if incremental else 'trust_table') -}}
    {{- trustsql._request('score', dict(kwargs, model=trustsql._model_name(model))) -}}
{% endmacro %}

{% macro monitor(model) %}
    {{- config(materialized='trust_monitoring') -}}
    {{- trustsql._request('monitor', dict(kwargs, model=trustsql._model_name(model))) -}}
{% endmacro %}

{% macro evaluate(scored, keys, outcome=none) %}
    {{- config(materialized='trust_evaluation') -}}
    {{- trustsql._request('evaluate', dict(kwargs, scored=scored, keys=keys, outcome=outcome)) -}}
{% endmacro %}

{# dbt's own is_incremental() is true only for its own materialization. #}
{% macro is_incremental() %}
    {% if not execute %}{{ return(false) }}{% endif %}
    {% set built = adapter.get_relation(this.database, this.schema, this.identifier) %}
    {{ return(config.get('materialized') == 'trust_incremental' and built is not none and built.is_table and not should_full_refresh()) }}
{% endmacro %}

{% macro _request(operation, options) %}
    {%- set plain = {} -%}
    {%- for name, value in options.items() -%}
        {%- do plain.update({name: value.render() if value.identifier is defined else value}) -%}
    {%- endfor -%}
    {{ return('-- trustsql.' ~ operation ~ ' ' ~ tojson(plain) ~ '\n') }}
{% endmacro %}

{# A model is named by the ref() of the node that trains it, or by its name in the catalog. #}
{% macro _model_name(model) %}
    {{ return(model if model is string else model.identifier) }}
{% endmacro %}
