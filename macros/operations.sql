{# Each of these goes at the top of a model's SQL. It picks the materialization, and leaves its options in a
   comment for the plugin, so that `state:modified` sees them and `dbt compile` runs nothing. #}

{% macro train(target) %}
    {{- trustsql._request('train', 'trust_model', dict(kwargs, target=target)) -}}
{% endmacro %}

{% macro register(target) %}
    {{- trustsql._request('register', 'trust_model', dict(kwargs, target=target)) -}}
{% endmacro %}

{% macro score(model, incremental=none) %}
    {%- set is_incremental = trustsql._materialized() in ('incremental', 'trust_incremental') if incremental is none else incremental -%}
    {%- set options = dict(kwargs, model=trustsql._name_parts(model)) -%}
    {{- trustsql._request('score', 'trust_incremental' if is_incremental else 'trust_table', options) -}}
    {%- do trustsql._prepare_scored() -%}
{% endmacro %}

{% macro monitor(model) %}
    {{- trustsql._request('monitor', 'trust_monitoring', dict(kwargs, model=trustsql._name_parts(model))) -}}
{% endmacro %}

{% macro evaluate(scored, keys, outcome=none) %}
    {%- set options = dict(kwargs, scored=trustsql._name_parts(scored), keys=keys, outcome=outcome) -%}
    {{- trustsql._request('evaluate', 'trust_evaluation', options) -}}
{% endmacro %}

{% macro is_incremental() %}
    {% if not execute %}{{ return(false) }}{% endif %}
    {% if model.resource_type == 'unit_test' %}
        {{ return(((model.overrides or {}).get('macros') or {}).get('is_incremental', false)) }}
    {% endif %}
    {% set built = adapter.get_relation(this.database, this.schema, this.identifier) %}
    {{ return(config.get('materialized') == 'trust_incremental' and built is not none and built.is_table and not should_full_refresh()) }}
{% endmacro %}

{% macro _request(operation, materialized, options) %}
    {%- do trustsql._refuse_materialized(operation, materialized) -%}
    {%- do config(materialized=materialized) -%}
    {%- set actual = config.get('materialized') -%}
    {%- if execute and model.resource_type == 'model' and not actual.startswith('trust_') -%}
        {%- do exceptions.raise_compiler_error(
            "materialized='" ~ actual ~ "' would undo trustsql." ~ operation ~ ", which picks the materialization."
            ~ " Remove it" ~ (", and pass incremental=true to trustsql.score." if actual == 'incremental' else ".")
        ) -%}
    {%- endif -%}
    {{ return('-- trustsql.' ~ operation ~ ' ' ~ tojson(trustsql._plain(options)) ~ '\n') }}
{% endmacro %}

{# What the model has set so far, or else its folder. While a project is parsed, `config.get` gives nothing. #}
{% macro _materialized() %}
    {{ return(config.get('materialized') if execute else config.context_config.build_config_dict().get('materialized')) }}
{% endmacro %}

{# A folder's setting is only a default, but the model's own must say what the macro builds. While a
   project is parsed, `model.config` has only the folder's. #}
{% macro _refuse_materialized(operation, materialized) %}
    {% set given, built = trustsql._materialized(), {'trust_table': 'table', 'trust_incremental': 'incremental'}.get(materialized, 'view') %}
    {% if not execute and model.resource_type == 'model' and given not in (model.config.materialized, built, materialized) %}
        {% do trustsql._fail("trustsql." ~ operation ~ " makes this node's materialization '" ~ built ~ "'. Remove materialized='" ~ given ~ "'.") %}
    {% endif %}
{% endmacro %}

{% macro _prepare_scored() %}
    {% if not execute %}
        {# dbt's macro is answered below, and so too late for a call that comes first. #}
        {% set code = modules.re.sub('(?s)\\{#.*?#\\}', '', model.raw_code) %}
        {% if 'trustsql.score' in code and modules.re.search('\\{[{%][^}]*(?<!trustsql\\.)\\bis_incremental\\(', code.split('trustsql.score')[0]) %}
            {% do exceptions.raise_compiler_error("Put trustsql.score before is_incremental() in the model.") %}
        {% endif %}
    {% elif model.resource_type == 'unit_test' %}
        {% do trustsql._ask('test_as_scored', node=config.model) %}
    {% else %}
        {% do trustsql._answer_is_incremental() %}
    {% endif %}
{% endmacro %}

{# dbt's own is_incremental() reads this copy of the node's configuration. #}
{% macro _answer_is_incremental() %}
    {% if config.get('materialized') == 'trust_incremental' %}
        {% do model.config.update(materialized='incremental') %}
    {% endif %}
{% endmacro %}

{# Options as JSON can hold them, with each ref() as its SQL. #}
{% macro _plain(options) %}
    {% set plain = {} %}
    {% for name, value in options.items() %}
        {% if value is not string and value.identifier is string and value.render is defined %}
            {% do plain.update({name: value.render()}) %}
        {% else %}
            {% do plain.update({name: trustsql._plain(value) if value is mapping else value}) %}
        {% endif %}
    {% endfor %}
    {{ return(plain) }}
{% endmacro %}

{% macro _name_parts(node) %}
    {{ return(node if node is string else {'database': node.database, 'schema': node.schema, 'name': node.identifier}) }}
{% endmacro %}

{# Calls a method of the plugin, trustsql/interfaces/dbt/plugin.py. #}
{% macro _ask(method) %}
    {% do adapter.store_relation('trustsql', none, [kwargs], method, 'trustsql', config) %}
    {{ return(kwargs.answer) }}
{% endmacro %}
