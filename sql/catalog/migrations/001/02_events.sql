create table {{ trust }}._audit (
    logged_at timestamp not null,
    actor varchar not null,
    event varchar not null,
    model varchar,
    details json not null,
    is_alert boolean not null
);

create table {{ trust }}._settings (model varchar, setting varchar not null, value json not null);

create view {{ trust }}.audit as
select logged_at, actor, event, model, details from _audit;

create view {{ trust }}.alerts as
select logged_at, actor, event, model, details from _audit where is_alert;

create view {{ trust }}.settings as
select model, setting, value from _settings;
