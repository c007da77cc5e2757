{# A numeric feature's range in the reference. It is not among the hashed details, because `forget`
   narrows it. #}
alter table {{ trust }}._features add column minimum double;
alter table {{ trust }}._features add column maximum double;

alter table {{ trust }}._drift add column out_of_range_rows bigint;
