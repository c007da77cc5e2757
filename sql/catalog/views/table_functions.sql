{# The UDF is named only inside text, so a plain client can export and import these macros. #}
{% macro planned(function) %}
from query('from query(trustsql_must_be_attached(''' || replace(cast({
    'database': current_database(), 'function': {{ function }},
    'model': model, 'source': source, 'version': version{{ caller() }}
} as json), '''', '''''') || '''))')
{% endmacro %}

create or replace macro {{ trust }}.predict(
    model, source, reasons := 3, toward := null, method := null, version := null
) as table
{% call planned("predict") %}, 'reasons': reasons, 'toward': toward, 'method': method{% endcall %};

create or replace macro {{ trust }}.explain(model, source, toward := null, method := null, version := null) as table
{% call planned("explain") %}, 'toward': toward, 'method': method{% endcall %};

create or replace macro {{ trust }}.psi(model, source, version := null) as table
{% call planned("psi") %}{% endcall %};
