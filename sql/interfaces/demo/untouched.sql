{# Whether the database holds only what the demo makes. #}
select
    (
        select count(*) from duckdb_tables()
        where schema_name <> 'trust' and not temporary
            and table_name not in (select unnest(tables) from about_this_demo)
    ) = 0
    and (select count(*) from {{ trust }}.models where model <> 'default_risk') = 0
