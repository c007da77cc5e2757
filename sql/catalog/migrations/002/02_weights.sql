{# Sums of weights, beside the counts. Each is NULL where the rows had no weights. #}
alter table {{ trust }}._drift add column reference_weights double[];
alter table {{ trust }}._drift add column weights double[];
alter table {{ trust }}._drift add column effective_rows double;

alter table {{ trust }}._confusion add column weight double;

alter table {{ trust }}._thresholds add column true_positive_weight double;
alter table {{ trust }}._thresholds add column false_positive_weight double;
alter table {{ trust }}._thresholds add column false_negative_weight double;
