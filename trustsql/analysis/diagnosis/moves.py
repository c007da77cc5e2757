"""Which features have moved, how, and how far that moves the output."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from trustsql.analysis.diagnosis.conditions import Condition, spellings
from trustsql.analysis.diagnosis.rows import Rows, sample_of_features
from trustsql.analysis.diagnosis.words import figure, percent
from trustsql.catalog.feature import Feature
from trustsql.catalog.runs import Run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.coded_rows import Array, Floats
from trustsql.engines.engine import Engine
from trustsql.models.impact import impacts_between
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.relation import Relation

Change = Literal["went missing", "changed units", "gained a category", "stuck", "shifted"]

_UNITS = "seems to have changed units"
_LEAST_ROWS = 30
_LEAST_RISE = 0.03  # in the share of rows
_STANDARD_ERRORS = 4.0  # many features are tried, in several ways
_SMALL_FACTOR = 8
_COMMON_FACTORS = (1.609344, 2.20462, 2.54, 3.28084, 3.6, 7, 12, 24, 52, 60, 365, 3600, 86_400)
_FACTORS = np.array([*(10.0 ** np.arange(1, 10)), *_COMMON_FACTORS])


@dataclass(frozen=True)
class Move:
    change: Change
    description: str  # follows the feature's name
    row_count: int  # the fewest sampled rows that the description rests on
    share: float = 0.0  # of the rows that have gone missing, or are stuck
    value: float | None = None  # the coded value that those have, or that a new category stands for
    unseen_code: int | None = None  # that of a new category
    factor: float = 1.0  # between the units
    beyond: float = -np.inf  # only values above this are in the new unit
    position: int = 0
    feature: str = ""
    impact: float | None = None
    psi: float | None = None
    is_material: bool = field(default=False, compare=False)

    @property
    def is_fault(self) -> bool:
        """Whether it looks like a fault of the feed, and not like other rows."""
        return self.change != "shifted"

    @property
    def is_new_category(self) -> bool:
        """Whether it is a category that no old one seems to have been renamed to."""
        return self.change == "gained a category" and self.value is None

    def alters(self, values: Floats) -> Array:
        """Which of the feature's coded values have the fault."""
        if self.change == "changed units":
            return values > self.beyond
        faulty = self.value if self.unseen_code is None else self.unseen_code
        return np.asarray(np.isclose(values, faulty or 0.0, rtol=0, atol=0, equal_nan=True))


def moved_features(engine: Engine, run: Run, version: Version, rows: Rows) -> list[Move]:
    """The features that have moved beyond chance, the one with the most impact first."""
    if not rows.bounds or rows.row_count < _LEAST_ROWS:
        return []
    table = version.row_table(engine, "reference")
    reference = Relation(table, engine.columns(table), "the reference")
    now = sample_of_features(engine, rows)
    before = fetch_coded(engine, table, bind(rows.features, reference, version))
    drift = {row["feature"]: row for row in read_view(engine, "drift", run_id=run.run_id)}
    settings, moves = read_settings(engine, run.model), []
    # The run's own impacts are of all its periods, and the words here are of the later ones.
    impacts = impacts_between(version, before, now) if rows.onset else {}
    for at, feature in enumerate(rows.features):
        if feature.name not in drift or not len(before):
            continue
        measured = drift[feature.name]
        has_drifted, impact = measured["status"] in {"moderate", "shifted"}, measured["impact"]
        if rows.onset:
            has_drifted = has_drifted or feature.name in rows.onset.shifted
            impact = impacts.get(feature.name)
        move = next(_faults(feature, now[:, at], before[:, at]), None)
        if move and move.change == "changed units" and _moved_with_another(move, at, now, before):
            move = _shift(feature, now[:, at], before[:, at])
        if move is None and has_drifted:
            move = _shift(feature, now[:, at], before[:, at])
        if move is None:
            continue
        if move.change == "gained a category":
            move = _with_names(engine, rows, at, move)
        matters = (
            has_drifted or move.is_fault if impact is None else impact >= settings.drift_impact
        )
        moves.append(
            replace(
                move,
                position=at,
                feature=feature.name,
                impact=impact,
                psi=measured["psi"],
                is_material=matters and feature.name not in settings.drift_ignore,
            )
        )
    return sorted(
        moves, key=lambda each: (-(each.impact or 0), not each.is_fault, -(each.psi or 0))
    )


def _faults(feature: Feature, now: Floats, before: Floats) -> Iterator[Move]:
    is_number = feature.kind == "number"
    missing = np.nan if is_number else feature.input.missing_code
    new, old = (np.isnan(each) | (each == missing) for each in (now, before))
    if _has_risen(new, old):
        text = f"went missing in {_shares(new, old)}"
        yield Move("went missing", text, int(new.sum()), _added(new, old), missing)
    if not is_number:
        yield from _new_categories(feature, now, before)
        return
    values, known = now[~new], before[~old]
    if min(len(values), len(known)) < _LEAST_ROWS or not np.ptp(known):
        return
    yield from _new_units(values, known)
    distinct, counts = np.unique(values, return_counts=True)
    commonest = float(distinct[counts.argmax()])
    new, old = now == commonest, before == commonest
    is_continuous = len(np.unique(known)) > 20
    if is_continuous and _has_risen(new, old) and new.mean() > max(0.1, 5 * old.mean()):
        text = f"is stuck at {figure(commonest)} in {_shares(new, old)}"
        yield Move("stuck", text, int(new.sum()), _added(new, old), commonest)


def _new_categories(feature: Feature, now: Floats, before: Floats) -> Iterator[Move]:
    unseen = feature.input.unseen_code
    new, old = now == unseen, before == unseen
    if not _has_risen(new, old):
        return
    shares = [
        np.bincount(each.astype(np.intp), minlength=unseen)[:unseen] / len(each)
        for each in (now, before)
    ]
    text, old_name = f"in {percent(new.mean())} of rows", None
    # A category that has all but gone, and had about as many rows, may have been renamed.
    is_gone = (shares[0] < 0.1 * shares[1]) & (np.abs(shares[1] / new.mean() - 1) < 0.4)
    if is_gone.sum() == 1:
        old_name = float(is_gone.argmax())
        text += f", while '{feature.text_of(old_name)}' has all but gone"
    rests_on = min(new.sum(), len(now) if old_name is None else (before == old_name).sum())
    yield Move("gained a category", text, int(rests_on), value=old_name, unseen_code=unseen)


def _with_names(engine: Engine, rows: Rows, at: int, move: Move) -> Move:
    bound = rows.bounds[at]
    is_unseen = engine.render(
        "analysis/diagnosis/segments.exact",
        bound=bound,
        condition=Condition(at, "equals", bound.feature.input.unseen_code),
    )
    (name, row_count), *others = spellings(engine, rows.scored, bound, is_unseen, 2).items()
    what = f"new categories, most often '{name}'," if others else f"the category '{name}',"
    return replace(
        move,
        description=f"gained {what} {move.description}",
        row_count=min(move.row_count, row_count),
    )


def _new_units(now: Floats, before: Floats) -> Iterator[Move]:
    """Dividing by one factor gives the old distribution back, in all rows or in the largest."""
    distance = _distance(now, before)
    if distance < _noise(now, before):
        return
    for beyond in (-np.inf, float(before.max())):
        is_changed = now > beyond
        is_partial = beyond > -np.inf
        if is_changed.sum() < max(_LEAST_ROWS, _LEAST_RISE * len(now)):
            continue
        factor = _factor(now[is_changed], before, must_be_common=is_partial)
        if factor is None:
            continue
        left = _distance(now[is_changed] / factor, before)
        allowed = 0.05 + _noise(now[is_changed], before)
        if left < allowed and (is_partial or left < distance / 2):
            which = f"in {percent(is_changed.mean())} of rows, " * is_partial
            size = f"{figure(factor)} times" if factor > 1 else f"1/{figure(1 / factor)} of"
            text = f"{_UNITS}: {which}its values are {size} what they were"
            yield Move("changed units", text, int(is_changed.sum()), factor=factor, beyond=beyond)


def _moved_with_another(move: Move, at: int, now: Floats, before: Floats) -> bool:
    """Whether a small factor is what a related feature's own shift leads one to expect.

    Total charges halve when customers are half as old. That is a mix of rows, and no new unit.
    """
    if not 1 / _SMALL_FACTOR < move.factor < _SMALL_FACTOR:
        return False
    for other in set(range(now.shape[1])) - {at}:
        new, old = now[np.isfinite(now[:, other]), other], before[:, [at, other]]
        old = old[np.isfinite(old).all(axis=1)]
        if min(len(new), len(old)) < _LEAST_ROWS or not np.ptp(old, axis=0).all():
            continue
        # The reference's rows, drawn so that the other feature has the values that it has now.
        old = old[np.argsort(old[:, 1], kind="stable")]
        low, high = (np.searchsorted(old[:, 1], new, side) for side in ("left", "right"))  # type: ignore[call-overload]
        drawn = low + (high - low) * np.random.default_rng(0).random(len(new))
        implied = old[drawn.astype(np.intp).clip(max=len(old) - 1), 0]
        values = now[np.isfinite(now[:, at]), at]
        if _distance(values, implied) < _distance(values, old[:, 0]) / 2:
            return True
    return False


def _factor(now: Floats, before: Floats, *, must_be_common: bool) -> float | None:
    sizes = [np.abs(each[each != 0]) for each in (now, before)]
    if min(map(len, sizes)) < _LEAST_ROWS:
        return None
    logs = [np.log(each) for each in sizes]
    shift = float(logs[0].mean() - logs[1].mean())
    error = np.sqrt(sum(each.var() / len(each) for each in logs))
    gaps = np.abs(np.log(_FACTORS) - abs(shift))
    # A power of ten is so much the likeliest that it is given more room.
    gaps[:9] /= 2
    if gaps.min() < min(0.02 + 2 * error, 0.1):
        factor = float(_FACTORS[gaps.argmin()] ** np.sign(shift))
        return factor if abs(shift) > 2 or not must_be_common else None
    return None if must_be_common or abs(shift) < np.log(2) else float(f"{np.exp(shift):.2g}")


def _distance(one: Floats, other: Floats) -> float:
    """Kolmogorov and Smirnov's, after rounding away what a division leaves in the last digits."""
    samples = [np.sort(each.astype(np.float32)) for each in (one, other)]
    points = np.concatenate(samples)
    shares = [np.searchsorted(each, points, "right") / len(each) for each in samples]
    return float(np.abs(shares[0] - shares[1]).max())


def _noise(one: Floats, other: Floats) -> float:
    """The distance that 1% of such samples from one distribution exceed."""
    return float(1.63 * np.sqrt(1 / len(one) + 1 / len(other)))


def as_shift(move: Move) -> Move:
    """A move that looked like new units, once the outcomes have shown that the values are real."""
    return replace(move, change="shifted", description=move.description.replace(_UNITS, "shifted"))


def _shift(feature: Feature, now: Floats, before: Floats) -> Move:
    if feature.kind == "category" or feature.is_flag:
        codes = np.unique(np.r_[now, before][~np.isnan(np.r_[now, before])])[:100]
        code = max(
            codes, key=lambda each: (now == each).mean() - (before == each).mean(), default=0
        )
        new, old = now == code, before == code
        state = (
            Condition(0, "equals", float(code)).in_words(feature).removeprefix(f"'{feature.name}' ")
        )
        return Move("shifted", f"{state} in {_shares(new, old)}", int(new.sum()))
    values, known = now[~np.isnan(now)], before[~np.isnan(before)]
    row_count = min(len(values), len(known))
    if row_count < _LEAST_ROWS or np.isnan(before).mean() - np.isnan(now).mean() > 0.1:
        return Move(
            "shifted", f"is missing in {_shares(np.isnan(now), np.isnan(before))}", len(now)
        )
    if abs(values.mean() - known.mean()) >= abs(values.std() - known.std()):
        text = f"averages {figure(values.mean())}, against {figure(known.mean())} in training"
    else:
        spreads = figure(values.std()), figure(known.std())
        text = f"has a standard deviation of {spreads[0]}, against {spreads[1]} in training"
    return Move("shifted", text, row_count)


def _has_risen(now: Array, before: Array) -> bool:
    pooled = np.r_[now, before].mean()
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(now) + 1 / len(before)))
    rise = now.mean() - before.mean()
    return bool(now.sum() >= 10 and rise >= max(_LEAST_RISE, _STANDARD_ERRORS * error))


def _added(now: Array, before: Array) -> float:
    """The share of the other rows that must have been changed."""
    return float((now.mean() - before.mean()) / (1 - before.mean()))


def _shares(now: Array, before: Array) -> str:
    return f"{percent(now.mean())} of rows, against {percent(before.mean())} in training"
