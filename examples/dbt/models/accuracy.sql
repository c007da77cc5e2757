{{ trustsql.evaluate(ref('decisions'), keys=['loan_id'], outcome='defaulted') }}
select loan_id, defaulted from {{ ref('people') }}
