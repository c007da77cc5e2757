{# The database, schema and name of a schedule's tables. #}
alter table {{ trust }}._schedules add column source_table json;
alter table {{ trust }}._schedules add column output_table json;
