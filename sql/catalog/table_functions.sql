{% import "catalog/kept_rows.sql" as kept_rows %}

{# The UDF is named only inside text, so a plain client can export and import these macros. #}
{% macro planned(function, revision) %}
from query('from query(trustsql_must_be_attached(''' || replace(cast({
    'database': current_database(), 'function': {{ function }}, 'revision': {{ revision }},
    'is_current': {{ kept_rows.has_revision(kept_rows.current_database(), "_models_revision", revision) }},
    'model': model, 'source': source, 'version': version{{ caller() }}
} as json), '''', '''''') || '''))')
{% endmacro %}

{% macro define(revision) %}
create or replace macro {{ trust }}._models_revision() as {{ revision }};

create or replace macro {{ trust }}.predict(
    model, source, reasons := 3, toward := null, method := null, version := null
) as table
{% call planned("predict", revision) %}, 'reasons': reasons, 'toward': toward, 'method': method{% endcall %};

create or replace macro {{ trust }}.explain(model, source, toward := null, method := null, version := null) as table
{% call planned("explain", revision) %}, 'toward': toward, 'method': method{% endcall %};

create or replace macro {{ trust }}.psi(model, source, version := null) as table
{% call planned("psi", revision) %}{% endcall %}
{% endmacro %}

{% macro database_with(revision) %}
select min(database_name)
from duckdb_databases()
where {{ kept_rows.has_revision(kept_rows.quoted("database_name" | name), "_models_revision", revision) }}
{% endmacro %}
