create table {{ trust }}._audit (
    logged_at timestamp not null,
    actor varchar not null,
    event varchar not null,
    model varchar,
    details json not null,
    is_alert boolean not null
);

create table {{ trust }}._settings (model varchar, setting varchar not null, value json not null);
