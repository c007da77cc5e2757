name: lending
version: "1.0.0"
config-version: 2
profile: trustsql

flags:
  send_anonymous_usage_stats: false

vars:
  # Raise these to see the gates close: dbt build --vars '{debt_shift: 0.3}'
  debt_shift: 0
  outcome_noise: 0
  bias: 0
  months: 1

models:
  +materialized: table
