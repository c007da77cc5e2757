{% materialization trust_model, adapter='duckdb' %}
    {% set asked = var('trustsql_retrain', false) %}
    {% set is_asked = asked is true or this.identifier in ([asked] if asked is string else asked or []) %}
    {{ return(trustsql._build('view', force=is_asked or should_full_refresh())) }}
{% endmaterialization %}

{% materialization trust_table, adapter='duckdb' %}
    {{ return(trustsql._build('table')) }}
{% endmaterialization %}

{% materialization trust_incremental, adapter='duckdb' %}
    {{ return(trustsql._build('table', append=trustsql.is_incremental())) }}
{% endmaterialization %}

{% materialization trust_monitoring, adapter='duckdb' %}
    {{ return(trustsql._build('view')) }}
{% endmaterialization %}

{% materialization trust_evaluation, adapter='duckdb' %}
    {{ return(trustsql._build('view')) }}
{% endmaterialization %}

{% macro _build(kind) %}
    {% set existing, built = load_cached_relation(this), this.incorporate(type=kind) %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {{ run_hooks(pre_hooks, inside_transaction=true) }}
    {% if existing is not none and existing.type != kind %}{% do adapter.drop_relation(existing) %}{% endif %}
    {% call statement('begin') %}select 1{% endcall %}
    {# The operation has its own transaction, and must see all that came before it. #}
    {% do adapter.commit() %}
    {% do adapter.store_relation('trustsql', built, [], tojson(dict(kwargs, sql=compiled_code)), 'trustsql', config) %}
    {% call statement('main') %}select 1{% endcall %}
    {{ run_hooks(post_hooks, inside_transaction=true) }}
    {% do persist_docs(built, model) %}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
    {{ return({'relations': [built]}) }}
{% endmacro %}
