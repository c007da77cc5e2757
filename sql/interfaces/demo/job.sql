-- == Train a model of default on last year's loans
call trust.train('default_risk', source := 'loans', target := 'defaulted', keys := ['loan_id']);

-- == Decline from a 35% risk, and compare age groups in every run
call trust.set_threshold('default_risk', 0.35, note := 'demo');
call trust.set_fairness('default_risk', attributes := ['age'], favourable := 'no');

-- == Score January's applications, with the reasons that point to default
create temporary table january as from applications where month(applied_on) = 1;
call trust.score(
    'default_risk', source := 'january', output := 'decisions',
    toward := 'yes', as_of := 'applied_on', append := true
);

-- == Score April's: the applicants have changed
call trust.score(
    'default_risk', source := 'from applications where month(applied_on) = 4', output := 'decisions',
    toward := 'yes', as_of := 'applied_on', append := true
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

-- == What has the model learned?
call trust.explain_model('default_risk', methods := ['permutation', 'ale', 'interactions']);

-- == When did the drift begin?
call trust.drift('default_risk', source := 'applications', period := 'month', time_column := 'applied_on');

-- == The outcomes are in: was the model right in April?
call trust.set_outcomes(
    'default_risk', source := 'loan_outcomes', keys := ['loan_id'], outcome := 'defaulted', horizon := '90 days'
);
call trust.evaluate('default_risk');

-- == Why did it get worse?
call trust.diagnose('default_risk');

-- == And for whom?
call trust.fairness('default_risk');

-- == A new extract has two flaws. Does either matter? Retrain without the rows that fail each check
create temporary table new_extract as
select * replace (if(channel = 'branch' and month(applied_on) > 6, 'no', defaulted) as defaulted)
from loans;
call trust.ablate(
    'default_risk', source := 'new_extract', variants := ['drop_each'], metric := 'log_loss',
    checks := {
        'defaults_recorded': 'bool_or(defaulted = ''yes'') over (partition by channel, month(applied_on))',
        'housing_tidy': 'housing = lower(trim(housing))'
    }
);
