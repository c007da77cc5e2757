"""Keeps a forgotten person's value from living on as a feature's minimum or maximum."""

from dataclasses import replace

import numpy as np

from trustsql.catalog.stored_versions import save_range
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.relation import Relation


def narrow_ranges(engine: Engine, version: Version) -> None:
    """Store the ranges of the reference rows that are still kept.

    Those may be only a sample, but nothing tells whose an extreme outside the sample was.
    """
    features = [feature for feature in version.features if feature.value_range]
    if not features:
        return
    table = version.row_table(engine, "reference")
    kept = Relation(table, engine.columns(table), str(version))
    rows = fetch_coded(engine, table, bind(features, kept, version))
    for feature, values in zip(features, rows.T, strict=True):
        present = values[~np.isnan(values)]
        found = (float(present.min()), float(present.max())) if len(present) else None
        if found != feature.value_range:
            save_range(engine, version, replace(feature, value_range=found))
