{# dbt's settings on the package's nodes. Each is honoured, or refused here by name. #}

{% macro _refuse_settings(kind, is_incremental) %}
    {% do trustsql._refuse(['grants'], "DuckDB has no grants") %}
    {% do trustsql._refuse(
        ['partitioned_by', 'partition_by', 'sorted_by', 'sort_by', 'table_properties', 'catalog', 'catalog_name',
         'location', 'format', 'delimiter', 'options', 'plugin', 'glue_register', 'parameters'],
        "the node is a plain " ~ kind ~ " in the DuckDB file, beside its runs. Set it on a model that selects from this one"
    ) %}
    {% do trustsql._refuse(
        ['merge_update_columns', 'merge_exclude_columns', 'merge_update_set_expressions', 'merge_update_condition',
         'merge_insert_condition', 'merge_on_using_columns', 'merge_clauses', 'merge_returning_columns'],
        "a row is replaced whole, so that its prediction always matches its features"
    ) %}
    {% do trustsql._refuse(['batch_size', 'begin', 'concurrent_batches'], "the node cannot be built in microbatches") %}
    {% if config.get('lookback') not in (none, 1) %}
        {% do trustsql._refuse(['lookback'], "the node cannot be built in microbatches") %}
    {% endif %}
    {% if not is_incremental %}
        {% do trustsql._refuse_incremental_property() %}
        {% do trustsql._refuse(
            ['unique_key', 'incremental_strategy', 'incremental_predicates', 'predicates'],
            "it is only for trustsql.score with incremental=true"
        ) %}
    {% endif %}
    {% set constraints = model.get('constraints', []) + model.columns.values() | map(attribute='constraints') | sum(start=[]) %}
    {% if kind == 'view' %}
        {% do trustsql._refuse(['indexes'], "the node is a view") %}
        {% if constraints and config.get('contract').enforced %}
            {% do trustsql._fail("`constraints` cannot be enforced, because the node is a view.") %}
        {% endif %}
        {% if invocation_args_dict.get('sample') %}
            {% do trustsql._fail("--sample would store a version, a run or outcomes made from part of the rows. Leave this node out with --exclude.") %}
        {% endif %}
    {% elif config.get('contract').enforced and constraints | selectattr('type', 'equalto', 'foreign_key') | list %}
        {% do trustsql._fail("A `foreign_key` constraint is not supported on a scored node. Use a `relationships` test.") %}
    {% endif %}
{% endmacro %}

{# dbt reads a properties file after the model's SQL, whose own materialization then hides it. #}
{% macro _refuse_incremental_property() %}
    {% set file = builtins.ref.manifest.files.get(model.patch_path) %}
    {% for entry in (file.dict_from_yaml.get('models') if file else []) if entry.name == model.name %}
        {% set versions = entry.get('versions') or [] %}
        {% for own in [entry] + versions | selectattr('v', 'equalto', model.get('version')) | list %}
            {% if (own.get('config') or {}).get('materialized') == 'incremental' %}
                {% do trustsql._fail(
                    "`materialized: incremental` in " ~ file.path.original_file_path ~ " comes too late for this node, whose"
                    ~ " earlier rows would be lost. Remove it there, and pass incremental=true to trustsql.score."
                ) %}
            {% endif %}
        {% endfor %}
    {% endfor %}
{% endmacro %}

{% macro _incremental_settings() %}
    {% set strategy, key = config.get('incremental_strategy'), config.get('unique_key') or [] %}
    {% set predicates = config.get('predicates') or config.get('incremental_predicates') or [] %}
    {% set on_schema_change = config.get('on_schema_change') or 'ignore' %}
    {% if strategy not in (none, 'default', 'append', 'delete+insert', 'merge') %}
        {% do trustsql._fail("incremental_strategy='" ~ strategy ~ "' is not supported. Use append, delete+insert or merge.") %}
    {% endif %}
    {% if on_schema_change not in ('ignore', 'fail', 'append_new_columns', 'sync_all_columns') %}
        {% do trustsql._fail("on_schema_change='" ~ on_schema_change ~ "' is not ignore, fail, append_new_columns or sync_all_columns.") %}
    {% endif %}
    {% if config.get('contract').enforced and on_schema_change not in ('fail', 'append_new_columns') %}
        {% do trustsql._fail("An incremental model with a contract needs on_schema_change='append_new_columns' or 'fail'.") %}
    {% endif %}
    {% if strategy == 'append' and key %}
        {% do exceptions.warn(this.identifier ~ ": incremental_strategy='append' adds every row, whatever its `unique_key`.") %}
        {% set key = [] %}
    {% endif %}
    {% if not key %}
        {% do trustsql._refuse(['incremental_predicates', 'predicates'], "it limits which rows a `unique_key` replaces, and none is in use") %}
    {% endif %}
    {{ return({
        'strategy': strategy,
        'unique_key': [key] if key is string else key,
        'predicates': [predicates] if predicates is string else predicates,
        'on_schema_change': on_schema_change
    }) }}
{% endmacro %}

{% macro _refuse(names, because) %}
    {% for name in names if config.get(name) %}
        {% do trustsql._fail("`" ~ name ~ "` is not supported on this node: " ~ because ~ ". Unset it for this node.") %}
    {% endfor %}
{% endmacro %}

{% macro _fail(message) %}
    {% do exceptions.raise_compiler_error(message) %}
{% endmacro %}
