# An ablation of the demo's model, on its synthetic loans:
#   trustsql demo
#   trustsql ablate default_risk --spec examples/ablation.yml --db demo.duckdb --plan
# Without --plan it trains. The source, the holdout and the target are the model's own.
metric: roc_auc
repeats: 5

checks:
  score_in_range: credit_score between 300 and 850
  income_known: income is not null
  amount_plausible:
    sql: amount <= $times * income
    params: {times: 1}
    scope: purpose <> 'business'
  one_each: {unique: [loan_id], keep: last, order_by: [applied_on]}

variants:
  - drop_each
  - drop_all
  - drop_groups: {column: purpose, values: [business]}
  - sweep_step: {check: amount_plausible, param: times, values: [0.5, 0.75]}
  - repair: {check: income_known, column: income, sql: median(income) over ()}
  - inject: {kind: flip_label, shares: [0.1]}
