alter table {{ trust }}._versions add column weight varchar;

{# A version whose scores are made elsewhere has no graph. #}
alter table {{ trust }}._versions alter column parity_error drop not null;
alter table {{ trust }}._versions alter column path drop not null;
alter table {{ trust }}._versions alter column model_hash drop not null;
alter table {{ trust }}._features alter column sensitivity drop not null;
alter table {{ trust }}._runs alter column model_hash drop not null;
