{{ trustsql.train(target='defaulted', keys=['loan_id'], exclude=['area'], algorithm='linear', promote='if-better', metric='log_loss') }}
select * from {{ ref('loans') }}
