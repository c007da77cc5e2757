create table {{ trust }}._reliability (
    version_id integer not null,
    bin integer not null,
    predicted double not null,
    observed double not null,
    row_count bigint not null
);

create table {{ trust }}._thresholds (
    version_id integer not null,
    threshold double not null,
    true_positives bigint not null,
    false_positives bigint not null,
    false_negatives bigint not null,
    true_negatives bigint not null
);
