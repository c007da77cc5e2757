{# The rows that SHAP compares with. A version's first is a sample of its reference. #}
create table {{ trust }}._backgrounds (
    version_id integer not null,
    background integer not null,
    source varchar not null,
    source_rows bigint not null,
    coded_rows double[][] not null,
    actor varchar not null,
    created_at timestamp not null
);

create table {{ trust }}._explanations (
    version_id integer not null,
    method varchar not null,
    status varchar not null,  -- measured, not measured
    sample varchar,  -- holdout, reference
    row_count bigint not null,
    repeats integer,
    units varchar,
    background integer,
    base_values double[],
    standard_error double,
    notes varchar[] not null,
    measured_at timestamp not null
);

create table {{ trust }}._importance (
    version_id integer not null,
    method varchar not null,
    position integer not null,
    importance double not null,
    spread double
);

{# The lists run along the curve. #}
create table {{ trust }}._curves (
    version_id integer not null,
    method varchar not null,
    position integer not null,
    label varchar,
    texts varchar[] not null,
    numbers double[],
    effects double[] not null,
    row_counts bigint[] not null,
    individual double[][] not null,  -- by row, then along the curve
    correlated_with varchar,
    correlation double
);

create table {{ trust }}._interactions (
    version_id integer not null,
    method varchar not null,
    feature varchar not null,
    other_feature varchar not null,
    h double not null,
    strength double not null,
    strength_rank integer not null
);

create table {{ trust }}._surfaces (
    version_id integer not null,
    method varchar not null,
    feature varchar not null,
    other_feature varchar not null,
    label varchar,
    texts varchar[] not null,
    other_texts varchar[] not null,
    effects double[][] not null
);

create view {{ trust }}.backgrounds as
select
    model, version, background,
    background = coalesce(cast(reasons ->> 'background' as integer), 1) as is_current,
    _backgrounds.source, source_rows, len(coded_rows) as row_count, actor, _backgrounds.created_at
from _backgrounds
inner join _versions using (version_id);

create view {{ trust }}.background_rows as
with coded as (
    select
        version_id, background,
        generate_subscripts(coded_rows, 1) as background_row,
        unnest(coded_rows) as codes
    from _backgrounds
)
select
    model, version, background, background_row, feature,
    case
        when kind = 'number' then regexp_replace(
            cast(nullif(codes[position], cast('nan' as double)) as varchar), '\.0$', ''
        )
        when codes[position] = json_array_length(_features.details, 'categories') then '(unseen)'
        else _features.details -> 'categories' ->> cast(codes[position] as integer)
    end as value
from coded
inner join _features using (version_id)
inner join _versions using (version_id);

create view {{ trust }}.explanations as
select
    model, version, method, status, sample, row_count, repeats, units, background, base_values,
    standard_error, _explanations.notes, measured_at
from _explanations
inner join _versions using (version_id);

create view {{ trust }}.importance as
select
    model, version, method, feature, importance, spread,
    row_number() over (partition by version_id, method order by importance desc, position)
        as importance_rank,
    units, row_count
from _importance
inner join _explanations using (version_id, method)
inner join _features using (version_id, position)
inner join _versions using (version_id);

create view {{ trust }}.effects as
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

create view {{ trust }}.individual_effects as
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

create view {{ trust }}.interactions as
select model, version, feature, other_feature, h, strength, strength_rank, units, row_count
from _interactions
inner join _explanations using (version_id, method)
inner join _versions using (version_id);

create view {{ trust }}.interaction_effects as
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
