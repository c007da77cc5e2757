create or replace view {{ trust }}.audit as
select logged_at, actor, event, model, details from _audit;

create or replace view {{ trust }}.alerts as
select logged_at, actor, event, model, details from _audit where is_alert;

create or replace view {{ trust }}.settings as
select model, setting, value from _settings;
