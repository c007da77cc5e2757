"""The public tables as pandas users read them, and the comparison with an original model."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from reference import reasons_in, top_reasons
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import frame_of, version_of

FITTED_ROWS, BATCH_ROWS = 700, 100
TABLES = {
    "telco": ("Telco-Customer-Churn.csv", "Churn", "tenure MonthlyCharges TotalCharges Contract"),
    "adult": ("adult_train.csv", "target", None),
    "german": ("german_credit.csv", "default", None),
    "hour": ("hour.csv", "cnt", "season hr workingday weathersit temp hum"),
    "housing": ("housing.csv", "median_house_value", None),
    "penguins": ("penguins.csv", "species", None),
}


@dataclass(frozen=True)
class Table:
    fitted: pd.DataFrame
    batch: pd.DataFrame
    target: str

    @property
    def x(self):
        return self.fitted.drop(columns=self.target)

    @property
    def y(self):
        return self.fitted[self.target]

    @property
    def numbers(self):
        return list(self.x.select_dtypes("number"))

    @property
    def texts(self):
        return [name for name in self.x if name not in self.numbers]

    def changed(self, change):
        return Table(change(self.fitted), change(self.batch), self.target)

    def with_categories(self, *others):
        dtypes = {
            name: self.fitted[name].astype("category").dtype for name in [*self.texts, *others]
        }
        return self.changed(lambda rows: rows.where(_are_known(rows, dtypes)).astype(dtypes))


def _are_known(rows, dtypes):
    return rows.apply(
        lambda own: own.isin(dtypes[own.name].categories) if own.name in dtypes else own == own
    )


@cache
def read_table(folder, name):
    """A shuffled part of a table, with its gaps kept in both the fitted rows and the batch."""
    file, target, chosen = TABLES[name]
    rows = pd.read_csv(folder / file)
    if name == "telco":
        rows["TotalCharges"] = pd.to_numeric(rows.TotalCharges, errors="coerce")
        chosen += " InternetService PaperlessBilling SeniorCitizen"
    if chosen is None:
        numbers = rows.drop(columns=target).select_dtypes("number").columns
        chosen = " ".join(
            [*numbers[-5:], *rows.columns.difference([*numbers, target], sort=False)[:3]]
        )
    rows = rows[[*chosen.split(), target]].sample(frac=1, random_state=0)
    gaps = rows[rows.isna().any(axis=1)][:20]
    rows = pd.concat([gaps[::2], rows.drop(gaps.index)[: FITTED_ROWS + BATCH_ROWS], gaps[1::2]])
    rows = rows.reset_index(drop=True)
    return Table(rows[:-BATCH_ROWS], rows[-BATCH_ROWS:], target)


def encoding(table, numbers=None, texts=None, **options):
    """The usual preprocessing, with either half replaced."""
    numbers = numbers or [SimpleImputer(strategy="median"), StandardScaler()]
    texts = texts or [
        SimpleImputer(strategy="most_frequent"),
        OneHotEncoder(handle_unknown="ignore"),
    ]
    parts = [("numbers", make_pipeline(*numbers), table.numbers)]
    return ColumnTransformer([*parts, ("texts", make_pipeline(*texts), table.texts)], **options)


def fit(model, table, y=None, **options):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(table.x, table.y if y is None else y, **options)


def register(warehouse, artifact, table, **options):
    with warnings.catch_warnings(action="ignore"):
        return warehouse.register("own", artifact, table.fitted, table.target, **options)


def score(warehouse, source, **options):
    with warnings.catch_warnings(action="ignore"):
        warehouse.score("own", source, "scored", replace=True, **options)
    return frame_of(warehouse, "from scored")


def outputs_of(model):
    def outputs(rows):
        with warnings.catch_warnings(action="ignore"):
            return (
                model.predict_proba(rows) if is_classifier(model) else model.predict(rows)[:, None]
            )

    return outputs


def typical_of(column, kind):
    present = column.dropna()
    if kind == "number":
        return present.sort_values().iloc[(len(present) - 1) // 2]
    counts = present.value_counts()
    return min(counts.index[counts == counts.max()], key=lambda value: str(value).strip())


def require_same(warehouse, outputs, table, source=None, tolerance=1e-9):
    """Score the batch, and compare its answers and reasons with those of `outputs`."""
    batch, version = table.batch.drop(columns=table.target), version_of(warehouse, "own")
    # The default method must work on every model too, and agree on the answers.
    by_default = score(warehouse, batch if source is None else source)
    assert by_default.reason_1.notna().any()
    scored = score(warehouse, batch if source is None else source, method="typical")
    pd.testing.assert_series_equal(by_default.prediction, scored.prediction)
    expected = np.asarray(outputs(batch), np.float64)
    rows, given = np.arange(len(batch)), expected.argmax(axis=1)
    if version.target.labels:
        np.testing.assert_allclose(scored.probability, expected[rows, given], 0, tolerance)
        labels = np.sort(table.y.unique())
        is_clear = np.diff(np.sort(expected)[:, -2:])[:, 0] > tolerance
        ours = scored.prediction.astype(str).str.strip()
        assert ours[is_clear].tolist() == [str(each).strip() for each in labels[given][is_clear]]
        given = ours.map({str(label).strip(): at for at, label in enumerate(labels)}).to_numpy()
    else:
        tolerance *= table.y.std()
        np.testing.assert_allclose(scored.prediction, expected[:, 0], 0, tolerance)

    effects = {}
    for feature in version.features:
        changed = batch.copy()
        changed.loc[:, feature.name] = typical_of(table.fitted[feature.name], feature.kind)
        effects[feature.name] = (expected - outputs(changed))[rows, given]
    effects = pd.DataFrame(effects)
    names, values = reasons_in(scored)
    largest = np.nan_to_num(top_reasons(effects)[1])
    np.testing.assert_allclose(
        np.abs(np.nan_to_num(values)), np.abs(largest), 0, 2 * tolerance + 1e-9
    )
    for row, rank in zip(*np.nonzero(names != ""), strict=True):
        assert abs(values[row, rank] - effects[names[row, rank]][row]) <= 2 * tolerance
    assert (names != "").any()
    return scored
