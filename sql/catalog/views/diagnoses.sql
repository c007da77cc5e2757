{% set diagnosed %}
(select _diagnoses.*, model, version from _diagnoses inner join _runs using (run_id))
{% endset %}

create or replace view {{ trust }}.diagnoses as
select
    run_id, model, version, parts.* exclude (run_id), cause, metric, loss, baseline_loss,
    matched_rows, baseline_rows, unlike_rows, unlike_loss, diagnosed_at
from _diagnosis_parts as parts
inner join {{ diagnosed }} using (run_id);

create or replace view {{ trust }}.diagnosis_sentences as
select run_id, model, version, cause, sentences.* exclude (run_id), diagnosed_at
from _diagnosis_sentences as sentences
inner join {{ diagnosed }} using (run_id);

create or replace view {{ trust }}.moved_features as
select run_id, model, version, moved.* exclude (run_id)
from _moved_features as moved
inner join _runs using (run_id);

{% for view in ["unlike_segments", "weak_segments", "remedies"] %}
create or replace view {{ trust }}.{{ view | name }} as
select run_id, model, version, own.* exclude (run_id), metric
from {{ ("_" ~ view) | name }} as own
inner join {{ diagnosed }} using (run_id);
{% endfor %}
