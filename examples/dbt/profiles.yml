trustsql:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('TRUSTSQL_DB', 'warehouse.duckdb') }}"
      threads: 4
      plugins:
        - module: trustsql
      config_options:
        storage_compatibility_version: v1.4.0  # so that BI drivers can open a file that dbt creates
