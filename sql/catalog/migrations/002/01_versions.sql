alter table {{ trust }}._versions add column weight varchar;
