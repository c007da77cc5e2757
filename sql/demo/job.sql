-- == Train a model of default on last year's loans
call trust.train('default_risk', source := 'loans', target := 'defaulted', keys := ['loan_id']);

-- == Score January's applications, with the reasons that point to default
create temporary table january as from applications where month(applied_on) = 1;
call trust.score(
    'default_risk', source := 'january', output := 'decisions',
    toward := 'yes', as_of := '2025-01-31', append := true
);

-- == Score April's: the applicants have changed
call trust.score(
    'default_risk', source := 'from applications where month(applied_on) = 4', output := 'decisions',
    toward := 'yes', as_of := '2025-04-30', append := true
);

-- == The results are plain tables: why are applicants expected to default?
select reason_1, count(*) as applicants, round(avg(reason_1_effect), 3) as mean_effect
from decisions
where prediction = 'yes'
group by reason_1
order by applicants desc;

-- == Explain the riskiest application
call trust.explain(
    'default_risk', run := 2,
    key := (select arg_max(loan_id, positive_probability) from decisions where run_id = 2)
);

-- == When did the drift begin?
call trust.drift('default_risk', source := 'applications', period := 'month', time_column := 'applied_on');
