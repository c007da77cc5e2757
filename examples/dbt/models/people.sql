-- Synthetic borrowers: 6,000 past loans in month 0, then 1,500 applications a month.
{% set draws = ['debt', 'score', 'home', 'region', 'fate', 'noise'] %}
with drawn as (
    select
        n as loan_id,
        greatest(0, (n - 4500) // 1500) as month,
        {% for topic in draws %}
        (cast('0x' || substr(md5(n || '{{ topic }}'), 1, 8) as bigint) + 0.5) / 4294967296 as {{ topic }},
        {% endfor %}
    from range(6000 + 1500 * {{ var('months') }}) as numbers (n)
),
described as (
    select
        *,
        if(region < 0.5, 'north', 'south') as area,
        round(0.6 * debt + if(month > 0, {{ var('debt_shift') }} + if(area = 'south', {{ var('bias') }}, 0), 0), 2) as debt_ratio,
        cast(550 + 300 * score as integer) as credit_score,
        if(home < 0.4, 'rent', 'own') as housing
    from drawn
)
select
    loan_id, month, area, debt_ratio, credit_score, housing,
    case
        when month > 0 and noise < {{ var('outcome_noise') }} then fate < 0.3
        else ln(1 / fate - 1) < 6 * debt_ratio - 0.015 * (credit_score - 700) + if(housing = 'rent', 0.5, 0) - 3.2
    end as defaulted
from described
