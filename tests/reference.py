"""The definitions, computed with numpy and pandas alone, for tests to compare against."""

import numpy as np
import pandas as pd


def typical_value(column):
    present = column.dropna()
    if pd.api.types.is_numeric_dtype(column):
        return np.quantile(present, 0.5, method="inverted_cdf")
    counts = present.value_counts()
    return min(counts.index[counts == counts.max()])


def quantiles(values, bins):
    ordered = np.sort(values)
    return [ordered[-(-len(ordered) * step // bins) - 1] for step in range(1, bins)]


def bin_numbers(reference, values):
    present = reference.dropna()
    commonest = present.mode()[0]
    rest = present[present != commonest]
    if len(rest) < len(present) / 2:
        found = [commonest, commonest, *quantiles(rest, min(10, len(rest) // 5))]
    else:
        found = quantiles(present, 10)
    cuts, repeats = np.unique(found, return_counts=True)
    names = pd.Series(np.searchsorted(cuts, values, side="left").astype(str), index=values.index)
    return names.mask(
        values.isin(cuts[repeats > 1]), "at " + values.astype(float).astype(str)
    ).mask(values.isna(), "missing")


def bin_categories(reference, values):
    counts = reference.value_counts()
    common = sorted(counts.index, key=lambda name: (-counts[name], name))[:20]
    return values.where(values.isin(common), "(other)").mask(values.isna(), "(missing)")


def psi(reference, now):
    to_bins = bin_numbers if pd.api.types.is_numeric_dtype(reference) else bin_categories
    shares = pd.concat(
        [to_bins(reference, side).value_counts(normalize=True) for side in (reference, now)], axis=1
    )
    before, after = shares.fillna(0).clip(lower=0.0001).to_numpy().T
    return float(((after - before) * np.log(after / before)).sum())


def outputs_of(pipeline, version, frame):
    """What the fitted scikit-learn model says of raw rows."""
    columns = []
    for feature in version.features:
        values = frame[feature.name]
        if feature.kind == "category":
            codes = {name: code for code, name in enumerate(feature.categories)}
            values = values.map(codes).fillna(len(codes)).mask(values.isna(), len(codes) + 1)
        columns.append(values.to_numpy(float))
    rows = np.column_stack(columns)
    return (
        pipeline.predict_proba(rows) if version.target.labels else pipeline.predict(rows)[:, None]
    )


def effects_of(pipeline, version, frame, fitted, about=None):
    """Each row's effects, a column per feature, with typical values taken from `fitted`."""
    outputs, rows = outputs_of(pipeline, version, frame), np.arange(len(frame))
    about = outputs.argmax(axis=1) if about is None else about
    return pd.DataFrame(
        {
            name: (
                outputs
                - outputs_of(pipeline, version, frame.assign(**{name: typical_value(fitted[name])}))
            )[rows, about]
            for name in (feature.name for feature in version.features)
        }
    )


def top_reasons(effects, top=3):
    """The names and effects that the reason columns should hold."""
    values = effects.where(effects.abs() >= 1e-9).to_numpy()
    order = np.argsort(-np.nan_to_num(np.abs(values)).astype(np.float32), axis=1, kind="stable")[
        :, :top
    ]
    chosen = np.take_along_axis(values, order, axis=1)
    return np.where(np.isnan(chosen), "", effects.columns.to_numpy()[order]), chosen


def reasons_in(scored, top=3):
    names = scored[[f"reason_{rank}" for rank in range(1, top + 1)]].fillna("").to_numpy()
    return names, scored[[f"reason_{rank}_effect" for rank in range(1, top + 1)]].to_numpy(float)


def delong(is_positive, first, second):
    """The difference in AUC and its standard error, from every pair of rows (DeLong, 1988)."""
    wins = np.array(
        [
            (np.sign(np.subtract.outer(score[is_positive], score[~is_positive])) + 1) / 2
            for score in (first, second)
        ]
    )
    covariance = sum(np.cov(wins.mean(axis)) / wins.shape[3 - axis] for axis in (1, 2))
    return wins[0].mean() - wins[1].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])
