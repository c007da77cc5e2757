create or replace view {{ trust }}.backgrounds as
select
    model, version, background,
    background = coalesce(cast(reasons ->> 'background' as integer), 1) as is_current,
    _backgrounds.source, source_rows, coalesce(len(coded_columns[1]), 0) as row_count, actor, _backgrounds.created_at
from _backgrounds
inner join _versions using (version_id);

create or replace view {{ trust }}.background_rows as
with by_feature as (
    select
        version_id, background,
        generate_subscripts(coded_columns, 1) as position,
        unnest(coded_columns) as codes
    from _backgrounds
),
coded as (
    select
        version_id, background, position,
        generate_subscripts(codes, 1) as background_row,
        unnest(codes) as code
    from by_feature
),
described as (
    select
        version_id, position, feature, kind,
        from_json(details -> 'categories', '["varchar"]') as categories
    from _features
)
select
    model, version, background, background_row, feature,
    case
        when kind = 'number' then regexp_replace(
            cast(nullif(code, cast('nan' as double)) as varchar), '\.0$', ''
        )
        when code = len(categories) then '(unseen)'
        else categories[cast(code as integer) + 1]
    end as value
from coded
inner join described using (version_id, position)
inner join _versions using (version_id);

create or replace view {{ trust }}.explanations as
select
    model, version, method, status, sample, row_count, repeats, units, background, base_values,
    standard_error, _explanations.notes, measured_at
from _explanations
inner join _versions using (version_id);

create or replace view {{ trust }}.importance as
select
    model, version, method, feature, importance, spread,
    row_number() over (partition by version_id, method order by importance desc, position)
        as importance_rank,
    units, row_count
from _importance
inner join _explanations using (version_id, method)
inner join _features using (version_id, position)
inner join _versions using (version_id);

create or replace view {{ trust }}.effects as
select
    model, version, method, feature, label,
    generate_subscripts(effects, 1) as point,
    unnest(texts) as value,
    unnest(numbers) as number,
    unnest(effects) as effect,
    unnest(row_counts) as row_count,
    units, correlated_with, correlation
from _curves
inner join _explanations using (version_id, method)
inner join _features using (version_id, position)
inner join _versions using (version_id);

create or replace view {{ trust }}.individual_effects as
with curves as (
    select
        version_id, position, label, texts, numbers,
        generate_subscripts(individual, 1) as curve,
        unnest(individual) as effects
    from _curves
)
select
    model, version, feature, label, curve,
    generate_subscripts(effects, 1) as point,
    unnest(texts) as value,
    unnest(numbers) as number,
    unnest(effects) as effect
from curves
inner join _features using (version_id, position)
inner join _versions using (version_id);

create or replace view {{ trust }}.interactions as
select model, version, feature, other_feature, h, strength, strength_rank, units, row_count
from _interactions
inner join _explanations using (version_id, method)
inner join _versions using (version_id);

create or replace view {{ trust }}.interaction_effects as
with lines as (
    select
        version_id, method, feature, other_feature, label, other_texts,
        generate_subscripts(texts, 1) as point,
        unnest(texts) as value,
        unnest(effects) as line
    from _surfaces
)
select
    model, version, feature, other_feature, label, point,
    generate_subscripts(line, 1) as other_point,
    value,
    unnest(other_texts) as other_value,
    unnest(line) as effect,
    row_count
from lines
inner join _explanations using (version_id, method)
inner join _versions using (version_id);
