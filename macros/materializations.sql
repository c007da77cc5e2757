{% materialization trust_model, adapter='duckdb' %}
    {% set asked = var('trustsql_retrain', false) %}
    {% set is_asked = asked is true or this.identifier in ([asked] if asked is string else asked or []) %}
    {{ return(trustsql._build_view('versions', is_refresh=is_asked or should_full_refresh())) }}
{% endmaterialization %}

{% materialization trust_monitoring, adapter='duckdb' %}
    {{ return(trustsql._build_view('runs')) }}
{% endmaterialization %}

{% materialization trust_evaluation, adapter='duckdb' %}
    {{ return(trustsql._build_view('evaluations')) }}
{% endmaterialization %}

{% materialization trust_table, adapter='duckdb' %}
    {{ return(trustsql._build_table(none)) }}
{% endmaterialization %}

{% materialization trust_incremental, adapter='duckdb' %}
    {% do trustsql._answer_is_incremental() %}{# for hooks #}
    {{ return(trustsql._build_table(trustsql._incremental_settings())) }}
{% endmaterialization %}

{# dbt's own unit test, of the model's rows with their predictions. It records no run. #}
{% materialization trust_unit, adapter='duckdb' %}
    {% set request = trustsql._ask('request', sql=sql) %}
    {% set options = request.options %}
    {% do run_query('select 1') %}{# opens this thread's connection #}
    {% set name = trustsql._ask('tested_model', model=options.model, target_schema=target.schema) %}
    {% set scored %}
        with _trustsql_tested as (
            {{ request.source }}
        )
        select *, cast(null as bigint) as run_id
        from trust.predict(
            {{ trustsql._text(name) }}, '_trustsql_tested', reasons := {{ options.reasons if options.reasons is number else 3 }},
            toward := {{ trustsql._text(options.get('toward')) }}, method := {{ trustsql._text(options.get('method')) }},
            version := {{ options.version | int if options.get('version') else 'null' }}
        )
    {% endset %}
    {% do context.update(sql=scored) %}
    {{ return(dbt.materialization_unit_default()) }}
{% endmaterialization %}

{% macro _build_view(catalog_view, is_refresh=false) %}
    {% call trustsql._building('view', is_refresh, none) %}
        {% if config.get('contract').enforced %}
            {% do get_assert_columns_equivalent('select * from trust.' ~ catalog_view) %}
        {% endif %}
        {% do trustsql._ask('build') %}
    {% endcall %}
    {{ return({'relations': [this.incorporate(type='view')]}) }}
{% endmacro %}

{% macro _build_table(incremental) %}
    {% set built, has_contract = this.incorporate(type='table'), config.get('contract').enforced %}
    {% set adds_rows = trustsql.is_incremental() %}
    {% call trustsql._building('table', should_full_refresh(), incremental) %}
        {% set shape = trustsql._ask('shape') %}
        {% if has_contract %}{% do get_assert_columns_equivalent(shape) %}{% endif %}
        {% if adds_rows %}{% do trustsql._change_schema(built, shape, incremental.on_schema_change) %}{% endif %}
        {% if trustsql._is_empty_run() %}
            {% set is_new = not adds_rows %}
            {% if is_new %}
                {% do trustsql._ask('keep_rows') %}
                {% do run_query('create or replace table ' ~ built ~ ' as ' ~ shape) %}
            {% endif %}
        {% else %}
            {% set is_new = trustsql._ask('build') %}
        {% endif %}
        {% if is_new %}
            {% if has_contract %}{% do trustsql._add_constraints(built) %}{% endif %}
            {% do create_indexes(built) %}
        {% endif %}
    {% endcall %}
    {{ return({'relations': [built]}) }}
{% endmacro %}

{# The caller's steps commit together with the hooks, and with what they record in the catalog. #}
{% macro _building(kind, is_refresh, incremental) %}
    {% do trustsql._refuse_settings(kind, incremental is not none) %}
    {% set existing, built, steps = load_cached_relation(this), this.incorporate(type=kind), caller %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }}
    {% call statement('begin') %}select 1{% endcall %}
    {% call trustsql._in_transaction(is_refresh, incremental) %}
        {{ run_hooks(pre_hooks, inside_transaction=true) }}
        {% if config.get('sql_header') %}{% do run_query(config.get('sql_header')) %}{% endif %}
        {% if existing is not none and existing.type != kind %}
            {% do trustsql._ask('keep_rows') %}
            {% do adapter.drop_relation(existing) %}
        {% endif %}
        {{ steps() }}
        {% call statement('main') %}select 1{% endcall %}
        {{ run_hooks(post_hooks, inside_transaction=true) }}
        {% do persist_docs(built, model) %}
    {% endcall %}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
{% endmacro %}

{% macro _in_transaction(is_refresh, incremental) %}
    {% do trustsql._ask(
        'transaction', steps=caller, node=this, sql=compiled_code, target_schema=target.schema,
        ctes=model.get('extra_ctes', []) | map(attribute='sql') | list,
        is_empty=trustsql._is_empty_run(), is_refresh=is_refresh, incremental=incremental
    ) %}
{% endmacro %}

{% macro _change_schema(built, shape, on_schema_change) %}
    {% if on_schema_change != 'ignore' %}
        {% set wanted = make_temp_relation(built) %}
        {% do run_query('create temporary table ' ~ wanted ~ ' as ' ~ shape) %}
        {% if check_for_schema_changes(wanted, built).schema_changed %}
            {% do trustsql._ask('keep_rows') %}
            {% do process_schema_changes(on_schema_change, wanted, built) %}
        {% endif %}
        {% do run_query('drop table ' ~ wanted) %}
    {% endif %}
{% endmacro %}

{# DuckDB takes most constraints only when a table is created. #}
{% macro _add_constraints(built) %}
    {% set rows = make_temp_relation(built) %}
    {% call statement('add_constraints') %}
        create temporary table {{ rows }} as select * from {{ built }};
        drop table {{ built }};
        create table {{ built }} {{ get_table_columns_and_constraints() }};
        insert into {{ built }} by name select * from {{ rows }};
        drop table {{ rows }};
    {% endcall %}
{% endmacro %}
