{{ trustsql.score(ref('default_risk'), toward=true, fairness={'attributes': ['area'], 'favourable': false}) }}
select * from {{ ref('applications') }}
