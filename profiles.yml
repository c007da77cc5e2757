# In dbt's format. trustsql reads `path` when neither --db nor TRUSTSQL_DB names a database.
trustsql:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('TRUSTSQL_DB', 'warehouse.duckdb') }}"
