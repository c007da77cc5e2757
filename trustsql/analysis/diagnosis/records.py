"""A diagnosis's figures, as rows of its views."""

from trustsql.analysis.diagnosis.analysis import Analysis
from trustsql.analysis.diagnosis.moves import Move
from trustsql.analysis.diagnosis.remedies import recommended
from trustsql.analysis.diagnosis.sample import Estimate
from trustsql.analysis.diagnosis.sentences import fewest_rows, fewest_unlike_rows, unlike_rows
from trustsql.catalog.version import Target
from trustsql.results import Row


def _interval(name: str, estimate: Estimate | None) -> Row:
    values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def loss_record(found: Analysis) -> Row:
    return {
        "loss": found.now.loss.mean,
        "baseline_loss": found.before.loss.mean,
        "baseline_rows": int(found.before.loss.row_count),
        "unlike_rows": unlike_rows(found),
        "unlike_loss": found.decomposition.unlike_loss,
    }


def part_records(found: Analysis) -> list[Row]:
    split = found.decomposition.split
    parts = {"mix": split and split.mix, "relationship": split and split.relationship}
    if split and split.unlike:
        parts["unlike"] = split.unlike
    return [
        {"part": name}
        | _interval("share", part.share if part else None)
        | _interval("loss_change", part.change if part else None)
        for name, part in parts.items()
    ]


def unlike_records(target: Target, found: Analysis) -> list[Row]:
    return [
        {
            "segment_rank": rank,
            "condition": str(each.sql),
            "description": each.description,
            "row_count": each.row_count,
            "matched_rows": each.matched_rows,
            "loss": each.loss,
            "other_loss": each.other_loss,
            "label": target.labels[each.column] if target.labels else None,
            "mean_expected": each.expected,
            "mean_observed": each.observed,
            "fewest_rows": fewest_unlike_rows(found, each),
            "quoted_rows": each.quoted_rows,
        }
        for rank, each in enumerate(found.unlike, 1)
    ]


def segment_records(found: Analysis) -> list[Row]:
    return [
        {
            "segment_rank": rank,
            "condition": str(each.sql),
            "description": each.description,
            "row_count": each.row_count,
            "matched_rows": int(each.now.row_count),
            "baseline_rows": int(each.before.row_count),
            "loss": each.now.mean,
            "baseline_loss": each.before.mean,
            **_interval("excess_loss", each.excess),
            "p_value": each.p_value,
            "fewest_rows": fewest_rows(found, each),
            "quoted_rows": each.quoted_rows,
        }
        for rank, each in enumerate(found.segments, 1)
    ]


def move_records(moves: list[Move]) -> list[Row]:
    return [
        {
            "feature_rank": rank,
            "feature": each.feature,
            "change": each.change,
            "impact": each.impact,
            "psi": each.psi,
            "description": each.description,
            "fewest_rows": each.row_count,
        }
        for rank, each in enumerate(moves, 1)
    ]


def remedy_records(found: Analysis) -> list[Row]:
    best = None if found.cause == "none" else recommended(found.remedies)
    return [
        {
            "remedy": each.name,
            "feature": each.move.feature if each.move else None,
            "loss": each.loss,
            **_interval("gain", each.gain),
            "measured_on": each.measured_on,
            "row_count": each.row_count,
            "is_recommended": each is best,
        }
        for each in found.remedies
    ]
