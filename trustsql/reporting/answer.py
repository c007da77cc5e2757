"""A page's first screen, in words for a reader who does not know the metrics."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trustsql.errors import counted
from trustsql.metrics.fairness.rates import NO_FLAG, REVIEW
from trustsql.metrics.performance.decay import (
    CALIBRATION_LIMITS,
    DECAYED,
    INCONCLUSIVE,
    NOT_MEASURED,
)
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.formats import TONES, change, metric_name, number, tone
from trustsql.results import Row

_HEADLINES = {
    "needs attention": "Not as it stands: it needs attention.",
    "holding": "Yes, on the latest evidence: it is holding.",
    "not confirmed": "Not confirmed: some evidence is missing.",
    "retired": "It is retired, and no longer watched.",
}
_CAUSES = {
    "drift": "The input '{}' has changed.",
    "output_drift": "Its answers have changed.",
    "decay": "It is less accurate than it was.",
    "calibration": "What it expects no longer matches what happens.",
    "fairness": "By '{}', a group gets the favourable answer less often.",
    "overdue": "A scheduled check has stopped running.",
    "failure": "A scheduled step failed.",
    "promotion": "A retrained version waits for a decision.",
}
# Each term, a pattern that finds it, and what it means.
_TERMS = (
    ("PSI", r"\bPSI\b", "measures how far values have moved since training: 0 is not at all."),
    ("Gini", r"\b[Gg]ini\b", "says how well it ranks cases: 0 is a guess, and 1 is perfect."),
    ("F1", r"\bF1\b|f1_macro", "says how often its answers are right, by class: 1 is perfect."),
    ("RMSE", r"(?i)\brmse\b", "is the size of a typical error."),
    ("Bias", r"\b[Bb]ias\b", "is its average error, up or down."),
    (
        "Observed to expected",
        "[Oo]bserved.to.expected",
        "is 1 when as many events came as it said.",
    ),
    ("A standard deviation", "standard deviation", "is the usual spread of its scores."),
    ("The baseline", r"\bbaseline\b", "is how it did when the version was made."),
)
_LEVELS = {
    "act": ("Act", "marks a change that matters and is beyond chance."),
    "watch": ("Watch", "marks one that may be chance, or that barely moves the answers."),
}
_OPTIONS = {
    "score": "--source TABLE --output SCORED",
    "monitor": "--source TABLE",
    "set_outcomes": "--source TABLE --keys KEY --outcome COLUMN",
    "evaluate": "",
}


@dataclass(frozen=True)
class Tile:
    section: str
    title: str
    question: str
    status: str
    text: str = ""
    origin: str = ""
    tone: str = "quiet"
    remark: str = ""  # why a status that looks bad does not set the answer


@dataclass(frozen=True)
class Answer:
    headline: str
    tone: str
    causes: list[Row]
    commands: list[str]  # that would give the missing evidence
    tiles: list[Tile]
    terms: list[tuple[str, str]]


def answer_of(evidence: Evidence) -> Answer:
    health, shown = evidence.health, evidence.version["version"]
    is_other = health["version"] not in {None, shown}
    causes = [] if is_other else [_described(evidence, cause) for cause in evidence.causes]
    tiles = sorted(_tiles(evidence), key=lambda tile: TONES.index(tile.tone))
    headline, colour = _HEADLINES[health["health"]], tone(health["health"])
    if is_other:
        headline, colour = f"Version {shown} is not in production, so it has no verdict.", "quiet"
    elif colour == "good" and (causes or any(tone(tile.status) == "bad" for tile in tiles)):
        headline, colour = "Yes, it is holding, but with reservations.", "warn"
    words = " ".join([*(cause["message"] for cause in causes), *(tile.text for tile in tiles)])
    levels = {cause["level"] for cause in causes if not cause["is_acknowledged"]}
    terms = [(term, meaning) for term, pattern, meaning in _TERMS if re.search(pattern, words)]
    terms += [_LEVELS[level] for level in sorted(levels)]
    return Answer(headline, colour, causes, list(_commands(evidence)), tiles, terms)


def _described(evidence: Evidence, cause: Row) -> Row:
    options = f"--kind {cause['kind']}"
    if cause["feature"]:
        options += f" --feature={shlex.quote(cause['feature'])}"
    return cause | {
        "lead": _CAUSES.get(cause["kind"], "").format(cause["feature"]),
        "command": evidence.command("acknowledge", f"{options} --note WHY"),
    }


def _commands(evidence: Evidence) -> Iterator[str]:
    if not evidence.is_judged:
        yield evidence.command("promote", f"--version {evidence.version['version']}")
    elif evidence.health["health"] == "not confirmed":
        why = evidence.health["why"]
        named = set(re.findall(r"[Rr]un `(\w+)`", why)) - {"score"}
        if re.search(r"`score`|Score\b", why):
            named.add("score" if evidence.has_predictor else "monitor")
        for name, options in _OPTIONS.items():
            if name in named:
                yield evidence.command(name.replace("_", "-"), options)


def _tiles(evidence: Evidence) -> Iterator[Tile]:
    yield _with_level(evidence, _drift(evidence), {"drift": "shifted", "output_drift": "shifted"})
    accuracy = _accuracy(evidence)
    kinds = ["decay", "calibration"] if accuracy.status == DECAYED else ["decay"]
    yield _with_level(evidence, accuracy, dict.fromkeys(kinds, DECAYED))
    if evidence.version["calibration_band"] and not evidence.is_ranking:
        yield _with_level(evidence, _calibration(evidence), {"calibration": "moved"})
    yield _with_level(evidence, _groups(evidence), {"fairness": REVIEW})


def _with_level(evidence: Evidence, tile: Tile, statuses: dict[str, str]) -> Tile:
    """A tile is red only if it sets the answer. `statuses` has the word for each kind of cause."""
    colour = tone(tile.status)
    if not evidence.is_judged:
        return replace(tile, tone=colour)
    causes = [cause for cause in evidence.causes if cause["kind"] in statuses]
    if not causes:
        return replace(tile, tone="warn" if colour == "bad" else colour)
    first = causes[0]  # the worst
    status = tile.status if colour == "bad" else statuses[first["kind"]]
    if first["is_acknowledged"]:
        return replace(tile, status=status, tone="warn", remark="acknowledged")
    if first["level"] == "watch":
        return replace(tile, status=status, tone="warn", remark="watch")
    return replace(tile, status=status, tone="bad")


def _drift(evidence: Evidence) -> Tile:
    run, inputs = evidence.drift_run, "inputs" if evidence.has_features else "scores"
    tile = Tile("drift", "Drift", f"Have the {inputs} changed?", NOT_MEASURED)
    if run is None or (evidence.is_judged and evidence.health["latest_run_id"] is None):
        return tile
    found = evidence.health if evidence.is_judged else run
    psi, text = found["max_psi"], ""
    if psi is not None:
        is_of_the_run = number(psi) == number(run["max_psi"])
        rows = (
            f"on {counted(run['row_count'], 'row')}" if is_of_the_run else "in the latest periods"
        )
        text = f"{'The largest PSI' if evidence.drift else 'PSI'} is {number(psi)}, {rows}."
    if evidence.is_judged and any(cause["kind"] == "output_drift" for cause in evidence.causes):
        text += " The model's answers have shifted."
    return replace(tile, status=found["drift_status"], text=text, origin=evidence.origin(run))


def _accuracy(evidence: Evidence) -> Tile:
    run, primary = evidence.evaluated_run, evidence.version["primary_metric"]
    if evidence.is_judged:
        status, found = evidence.health["accuracy_status"], evidence.health | {"metric": primary}
    else:
        status = evidence.accuracy_status or NOT_MEASURED
        found = _metric(evidence.metrics, primary)
    tile = Tile("accuracy", "Accuracy", "Were its answers right?", status)
    if run is None or found.get("value") is None:
        return tile
    # The status may come from a metric other than the primary one.
    deciding = [row for row in evidence.metrics if row["status"] == status]
    deciding = [row for row in deciding if row["value"] is not None]
    if deciding and not _metric(deciding, primary):
        found = min(deciding, key=lambda row: row["metric"] in CALIBRATION_LIMITS)
    text = f"{metric_name(found['metric'])} is {number(found['value'])}"
    if found["baseline"] is not None:
        text += f", against a baseline of {number(found['baseline'])}"
    if found["decay"] is not None and found["metric"] not in CALIBRATION_LIMITS:
        text += f" ({change(found)})"
    is_of_the_run = found["matched_rows"] == _metric(evidence.metrics, primary).get("matched_rows")
    latest = "" if is_of_the_run else "the latest "
    text += f", on {latest}{counted(found['matched_rows'], 'outcome')}."
    if status == INCONCLUSIVE:
        text += " Chance could explain that."
    return replace(tile, text=text, origin=evidence.origin(run))


def _metric(rows: Sequence[Row], name: str) -> Row:
    return next((row for row in rows if row["metric"] == name), {})


def _calibration(evidence: Evidence) -> Tile:
    version = evidence.version
    band = (evidence.health if evidence.is_judged else version)["calibration_band"]
    tile = Tile("calibration", "Calibration", "Do its probabilities come true?", band)
    ratio = _metric(evidence.metrics, "observed_to_expected")
    if evidence.is_judged and ratio.get("value") is not None:
        text = (
            f"For every 100 '{version['positive']}' that it expected,"
            f" {100 * ratio['value']:,.0f} came, on {counted(ratio['matched_rows'], 'outcome')}."
        )
        return replace(tile, text=text, origin=evidence.origin(evidence.evaluated_run))
    if band != version["calibration_band"]:  # the status is a run's, so the figure must be too
        error = _metric(evidence.metrics, "calibration_error")
        if error.get("value") is None:
            return tile
        text = _off_by(error["value"], counted(error["matched_rows"], "outcome"))
        return replace(tile, text=text, origin=evidence.origin(evidence.evaluated_run))
    if version["calibration_error"] is None:
        return tile
    text = _off_by(version["calibration_error"], counted(version["holdout_rows"], "holdout row"))
    return replace(tile, text=text, origin=evidence.origin())


def _off_by(error: float, rows: str) -> str:
    return f"They were off by {100 * error:.1f} percentage points on average, on {rows}."


def _groups(evidence: Evidence) -> Tile:
    groups = evidence.groups
    status = evidence.health["fairness_status"] if evidence.is_judged else evidence.groups_status
    tile = Tile("groups", "Groups", "Who gets the favourable answer?", status)
    compared = [row for row in groups if row["status"] in {REVIEW, NO_FLAG}]
    known = [row for row in compared if row["ratio"] is not None and not row["is_control"]]
    hidden = [row for row in compared if row["ratio"] is None and row["status"] == REVIEW]
    if status != evidence.groups_status or not (known or hidden):
        return tile
    if hidden:  # it may be the lowest
        text = (
            f"By {hidden[0]['attribute']}, '{hidden[0]['group_value']}' gets it too seldom. Its"
            " figures are withheld, since they could reveal a small group."
        )
        return replace(tile, text=text, origin=evidence.origin(evidence.checked_run))
    lowest = min(known, key=lambda row: row["ratio"])
    among = "Of the groups shown, by" if any(row["withheld"] for row in groups) else "By"
    other = "most favoured" if lowest["is_control"] is None else "control"
    text = (
        f"{among} {lowest['attribute']}, '{lowest['group_value']}' gets it {lowest['ratio']:.0%} as"
        f" often as the {other} group, on {counted(lowest['row_count'], 'row')} of the run."
    )
    return replace(tile, text=text, origin=evidence.origin(evidence.checked_run))
