create or replace view {{ trust }}.ablations as
select * from _ablations;

create or replace view {{ trust }}.ablation_effects as
select model, _ablation_effects.*, training_rows, holdout_rows
from _ablation_effects
inner join _ablations using (ablation_id);

{% for part in ["scores", "checks", "flags", "catches"] %}
create or replace view {{ trust }}.{{ ("ablation_" + part) | name }} as
select model, part.*
from {{ ("_ablation_" + part) | name }} as part
inner join _ablations using (ablation_id);
{% endfor %}
