{{ trustsql.score(ref('default_risk'), incremental=true) }}
select * from {{ ref('applications') }}
{% if trustsql.is_incremental() %}
where loan_id not in (select loan_id from {{ this }})
{% endif %}
