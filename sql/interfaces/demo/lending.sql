-- == Make a synthetic lending warehouse
create table about_this_demo as
select
    'All data here is synthetic.' as about,
    ['about_this_demo', 'loans', 'applications', 'loan_outcomes', 'decisions'] as tables;

-- Repeatable draws: one from (0, 1), and a normal one.
create temporary macro draw(n, topic) as
    (cast('0x' || substr(md5(n || topic), 1, 8) as bigint) + 0.5) / 4294967296;
create temporary macro bell(n, topic) as
    sqrt(-2 * ln(draw(n, topic || 'r'))) * cos(2 * pi() * draw(n, topic || 'a'));

-- 20,000 loans from 2024, then 3,000 applications a month from January to April 2025.
-- From March on, debt ratios rise, a feed loses many incomes, credit scores say less about who
-- defaults, and a new channel brings applicants who default far more often.
create temporary table people as
with dated as (
    select
        n,
        case
            when n <= 20000 then date '2024-01-01' + cast(floor(draw(n, 'day') * 366) as integer)
            else cast(date '2025-01-01' + to_months((n - 20001) // 3000) as date)
                + cast(floor(draw(n, 'day') * 28) as integer)
        end as applied_on,
        applied_on >= date '2025-03-01' as is_late
    from range(1, 32001) as numbers (n)
),
described as (
    select
        *,
        cast(21 + floor(48 * draw(n, 'age')) as integer) as age,
        round(exp(10.5 + 0.008 * age + 0.45 * bell(n, 'income')), -2) as income,
        round(exp(9.2 + 0.6 * bell(n, 'amount')), -2) as amount,
        round(least(0.95, exp(-1.35 + 0.4 * bell(n, 'debt') + if(is_late, 0.35, 0))), 2) as debt_ratio,
        cast(least(850, 660 + 0.8 * age + 55 * bell(n, 'score')) as integer) as credit_score,
        cast(floor(-ln(draw(n, 'late')) * 0.7) as integer) as late_payments,
        ['rent', 'rent', 'mortgage', 'mortgage', 'own'][cast(ceil(draw(n, 'home') * 5) as integer)] as housing,
        ['car', 'car', 'home', 'debt', 'debt', 'business'][cast(ceil(draw(n, 'why') * 6) as integer)] as purpose,
        case
            when is_late and draw(n, 'new') < 0.3 then 'broker'
            when draw(n, 'channel') < 0.6 then 'web'
            else 'branch'
        end as channel
    from dated
)
select
    printf('L-%06d', n) as loan_id,
    applied_on,
    age,
    if(draw(n, 'lost') < if(is_late, 0.4, 0.03), null, income) as income,
    amount, debt_ratio, credit_score, late_payments,
    if(draw(n, 'typo') < 0.02, ' ' || upper(housing), housing) as housing,  -- a planted flaw
    purpose, channel,
    if(
        ln(1 / draw(n, 'fate') - 1) < -2.6
            + 7 * greatest(debt_ratio - 0.3, 0)
            - if(is_late, 0.008, 0.016) * (credit_score - 690)
            + if(channel = 'broker', 1.6, 0)
            + 0.55 * least(late_payments, 3)
            + 2.2 * least(amount / described.income, 1) * if(purpose = 'business', 2, 1)
            + if(described.housing = 'rent', 0.4, 0) - 0.6,
        'yes', 'no'
    ) as defaulted
from described;

create table loans as from people where applied_on < date '2025-01-01';
create table applications as select * exclude (defaulted) from people where applied_on >= date '2025-01-01';
create table loan_outcomes as select loan_id, defaulted from people where applied_on >= date '2025-01-01';

select 'loans' as "table", count(*) as row_count from loans
union all
select 'applications', count(*) from applications
union all
select 'loan_outcomes', count(*) from loan_outcomes;
