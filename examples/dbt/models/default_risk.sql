{{ trustsql.train(target='defaulted', keys=['loan_id'], exclude=['area'], algorithm='linear', promote='if-better') }}
select * from {{ ref('loans') }}
