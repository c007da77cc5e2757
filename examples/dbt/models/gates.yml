version: 2

models:
  - name: default_risk
    data_tests:
      - trustsql.calibrated:
          arguments:
            max_error: "{{ var('max_error', 0.05) }}"
  - name: decisions
    data_tests:
      - trustsql.no_drift
      - trustsql.selection_ratio
  - name: accuracy
    data_tests:
      - trustsql.no_decay
