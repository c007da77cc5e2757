select
    (select avg(positive_probability) from {{ trustsql.predict(ref('default_risk'), ref('applications'), reasons=0) }}) as mean_risk,
    (select max(psi) from {{ trustsql.psi(ref('default_risk'), ref('applications')) }}) as max_psi,
    (select arg_max(value, run_id) from {{ trustsql.evaluations(ref('accuracy')) }} where metric = 'roc_auc') as roc_auc,
    (select min(ratio) from {{ trustsql.selection_rates(ref('decisions')) }}) as lowest_ratio
