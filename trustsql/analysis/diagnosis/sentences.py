"""Puts a diagnosis into words. The first sentence is the finding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trustsql.analysis.diagnosis.analysis import Analysis, Cause, cause_without_loss
from trustsql.analysis.diagnosis.level import Level
from trustsql.analysis.diagnosis.moves import Move
from trustsql.analysis.diagnosis.remedies import Remedy, recommended
from trustsql.analysis.diagnosis.rows import Rows
from trustsql.analysis.diagnosis.segments import Segment
from trustsql.analysis.diagnosis.shares import in_shares
from trustsql.analysis.diagnosis.unlike import UnlikeSegment
from trustsql.analysis.diagnosis.words import error_figure, error_name, figure, percent
from trustsql.catalog.version import Target

_MOST_MOVES = 3
_LEAST_UNLIKE = 0.01
_LONGEST_SQL = 100  # characters; a longer condition is put in words
_NAMES = {"recalibrate": "Recalibrating", "retrain": "Retraining"}


class Sentence(NamedTuple):
    topic: (
        str  # finding, period, loss, split, unlike, base rate, feature, segment, remedy, outcomes
    )
    text: str
    row_count: int  # the fewest rows that a figure or a name in it rests on


def without_outcomes(rows: Rows, moves: list[Move]) -> tuple[Cause, list[Sentence]]:
    cause, named = cause_without_loss(moves), _leading_move(moves)
    unknown = f"Whether the model has become less accurate cannot be said. {rows.why_not}"
    if cause is None or named is None:
        return "unknown", [Sentence("finding", unknown, rows.row_count), *_other_moves(moves, None)]
    sentences = [_from_features(named), *_other_moves(moves, named)]
    if named.is_fault:
        sentences.append(Sentence("remedy", _check_feed(named), rows.row_count))
    return cause, [*sentences, Sentence("outcomes", unknown, rows.row_count)]


def with_onset(sentences: list[Sentence], rows: Rows) -> list[Sentence]:
    if rows.onset is None:
        return sentences
    since = rows.onset.first_at.isoformat(" ", "minutes").removesuffix(" 00:00")
    text = f"These figures are of the rows from {since} on, when the run first called for action."
    return [sentences[0], Sentence("period", text, rows.row_count), *sentences[1:]]


def _leading_move(moves: Sequence[Move]) -> Move | None:
    material = [each for each in moves if each.is_material]
    return min(material, key=lambda each: not each.is_fault, default=None)


def _from_features(move: Move) -> Sentence:
    opening = "A feed has changed" if move.is_fault else "The mix of rows has changed"
    return Sentence("finding", f"{opening}: {_move(move)}", move.row_count)


def _move(move: Move) -> str:
    text = f"'{move.feature}' {move.description}."
    if move.impact is None:
        return text
    if move.impact < 0.01:
        return f"{text} The model's output barely moves with it."
    return f"{text} That moves the model's output by {move.impact:.2f} standard deviations."


def _other_moves(moves: Sequence[Move], named: Move | None) -> Iterator[Sentence]:
    for move in [each for each in moves if (each.is_material or each.is_fault) and each != named][
        :_MOST_MOVES
    ]:
        yield Sentence("feature", _move(move), move.row_count)


def _check_feed(move: Move) -> str:
    if move.change == "gained a category":
        return (
            f"Check the feed of '{move.feature}'. If a category was renamed, map it back. If it is"
            " new, retrain once its rows have outcomes."
        )
    return f"Check the feed of '{move.feature}', mend it, and score these rows again."


class Writer:
    def __init__(self, target: Target, analysis: Analysis) -> None:
        self._target, self._found = target, analysis
        self._cause = analysis.cause
        self._rows = int(min(analysis.now.loss.row_count, analysis.before.loss.row_count))
        self._move = analysis.fault or self._move_behind()

    def _move_behind(self) -> Move | None:
        found = self._found
        if self._cause == "mix" and found.is_worse:  # a fault would be the cause, if it mattered
            faults = [each for each in found.moves if each.is_fault]
            if faults and self._is_mostly_unlike:
                return faults[0]
            return _leading_move([each for each in found.moves if not each.is_fault])
        return _leading_move(found.moves) if self._cause in {"feed", "mix"} else None

    @property
    def _is_mostly_unlike(self) -> bool:
        found = self._found.decomposition
        return not found.split or found.unlike_share >= 0.9

    def sentences(self) -> Iterator[Sentence]:
        found, cause = self._found, self._cause
        yield self._finding()
        yield Sentence("loss", self._loss(), self._rows)
        for at, unlike in enumerate(found.unlike):
            if at or cause != "unlike rows":
                also = "also " if cause != "feed" else ""
                yield self._unlike("unlike", f"The model {also}does badly on", unlike)
        if found.is_worse:
            yield from self._split()
        if found.level and cause != "base rate":
            yield Sentence("base rate", self._level(found.level), self._rows)
        told = {each.position for unlike in found.unlike for each in unlike.conditions}
        untold = [
            each for each in found.moves if not each.is_new_category or each.position not in told
        ]
        yield from _other_moves(untold, self._move)
        for at, segment in enumerate(found.segments):
            if at or cause != "segment":
                opening = "It got worse most of all" if found.is_worse else "It did get worse"
                if at or found.unlike:
                    opening = "It also got worse"
                text = f"{opening} where {self._segment(segment)}"
                yield Sentence("segment", text, fewest_rows(found, segment))
        if cause != "none":
            yield Sentence("remedy", self._remedy(), self._rows // 2)

    def _finding(self) -> Sentence:
        found, move = self._found, self._move
        if self._cause == "unlike rows":
            return self._unlike("finding", "The model does badly on", found.unlike[0])
        if self._cause == "segment":
            extent = "mainly" if len(found.segments) > 1 else "in one segment,"
            text = f"The model has got worse {extent} where {self._segment(found.segments[0])}"
            return Sentence("finding", text, fewest_rows(found, found.segments[0]))
        if move and (self._cause == "feed" or not found.is_worse):
            return _from_features(move)
        if self._cause == "mix":
            text = (
                "The mix of rows has changed, and most are unlike any in the baseline"
                if self._is_mostly_unlike
                else "The mix of rows has changed, toward rows that the model finds harder"
            )
            if move:
                return Sentence("finding", f"{text}: {_move(move)}", move.row_count)
            return Sentence("finding", f"{text}.", self._rows)
        if self._cause == "base rate" and found.level:
            return Sentence("finding", self._level(found.level), self._rows)
        text = (
            "The link between the features and the outcome has changed: the model does worse on"
            " the same kinds of rows, and no one feed or segment accounts for it."
            if self._cause == "relationship"
            else "Nothing was found that makes the model worse: no feed, segment or base rate."
        )
        return Sentence("finding", text, self._rows)

    def _error(self, loss: float) -> str:
        return error_figure(self._target, loss)

    def _loss(self) -> str:
        found = self._found
        now, before = (self._error(side.loss.mean) for side in (found.now, found.before))
        start = f"The model's {error_name(self._target)}"
        outcomes = f"on {found.now.loss.row_count:,.0f} outcomes"
        if found.change.is_beyond_chance:
            verb = "rose" if found.change.value > 0 else "fell"
            return f"{start} {verb} from {before} in the baseline to {now}, {outcomes}."
        return (
            f"{start} is {now} {outcomes}, against {before} in the baseline. Chance could explain"
            " the difference."
        )

    def _split(self) -> Iterator[Sentence]:
        found = self._found.decomposition
        if found.split is None:
            text = (
                "Too few rows are like the baseline's to tell the mix of rows from a changed link"
                " to the outcome."
            )
            yield Sentence("split", text, self._rows)
        elif shares := in_shares(found.split, is_feed=self._cause == "feed"):
            sizes = [fewest_unlike_rows(self._found, each) for each in self._found.unlike]
            yield Sentence("split", shares, min([self._rows, *sizes]))
        if self._found.unlike:
            return
        if found.split and found.unlike_loss is not None and found.unlike_share >= _LEAST_UNLIKE:
            text = (
                f"{percent(found.unlike_share)} of the rows are unlike any in the baseline, and are"
                f" left out of that comparison. Their error is {self._error(found.unlike_loss)}."
            )
            yield Sentence("unlike", text, unlike_rows(self._found))

    def _unlike(self, topic: str, opening: str, unlike: UnlikeSegment) -> Sentence:
        target, found = self._target, self._found
        row_count = fewest_unlike_rows(found, unlike)
        where = unlike.description
        if len(unlike.sql) <= _LONGEST_SQL and unlike.quoted_rows != 0:
            where, row_count = str(unlike.sql), min(row_count, unlike.quoted_rows or row_count)
        outcomes = f"those {unlike.matched_rows:,} outcomes"
        if target.labels:
            gap = (
                f"Of {outcomes}, {percent(unlike.observed)} were '{target.labels[unlike.column]}',"
                f" where the model expected {percent(unlike.expected)}."
            )
        else:
            gap = (
                f"In {outcomes}, '{target.column.name}' averaged {figure(unlike.observed)}, where"
                f" the model predicted {figure(unlike.expected)}."
            )
        share = percent(unlike.matched_rows / found.now.loss.row_count)
        text = (
            f"{opening} rows that are unlike the baseline's, where {where} ({share} of rows). {gap}"
        )
        if unlike.loss > unlike.other_loss:
            text += (
                f" The error there is {self._error(unlike.loss)}, against"
                f" {self._error(unlike.other_loss)} in the other rows."
            )
        return Sentence(topic, text, row_count)

    def _level(self, level: Level) -> str:
        target, found = self._target, self._found
        (actual, expected), (old_actual, old_expected) = (
            [each.mean(values[:, level.column]).value for values in (each.truths, each.outputs)]
            for each in (found.familiar, found.before.sample)
        )
        direction, side = ("risen", "higher") if level.size > 0 else ("fallen", "lower")
        among = " among the familiar rows" if found.unlike else ""
        # If the mix has moved too, outcomes can rise and yet fall short of the outputs.
        rise = actual - old_actual
        has_moved = rise * level.size > 0 and abs(rise) > abs(expected - old_expected) / 2
        if target.labels:
            change = f"has {direction}" if has_moved else f"is {side} than the model expects"
            return (
                f"The base rate {change}{among}: '{target.labels[level.column]}' was the outcome in"
                f" {percent(actual)} of rows, where the model expected {percent(expected)}. In the"
                f" baseline it was {percent(old_actual)}, and the model expected"
                f" {percent(old_expected)}."
            )
        among = among or " across the board"
        change = f"has {direction}{among}, and the model has not followed"
        if not has_moved:
            change = f"is {side} than the model predicts{among}"
        gap = "against"
        if min(actual, expected) > 0:
            side = "more" if actual > expected else "less"
            gap = f"which is {percent(abs(actual / expected - 1))} {side} than"
        return (
            f"'{target.column.name}' {change}: it averaged {figure(actual)}, {gap} the"
            f" {figure(expected)} that the model predicted. In the baseline it averaged"
            f" {figure(old_actual)}, and the model predicted {figure(old_expected)}."
        )

    def _segment(self, segment: Segment) -> str:
        share = segment.now.row_count / self._found.now.loss.row_count
        return (
            f"{segment.description} ({percent(share)} of rows). The error there rose from"
            f" {self._error(segment.before.mean)} to {self._error(segment.now.mean)}."
        )

    def _remedy(self) -> str:
        found, best = self._found, recommended(self._found.remedies)
        if self._cause == "feed" and self._move:
            mend = next((each for each in found.remedies if each.move == self._move), None)
            if mend and mend.helps:
                return self._mending(mend, self._move)
            advice = _check_feed(self._move)
            return f"{advice} {self._trial(best)}" if best and not best.move else advice
        if best is None and self._cause == "unlike rows":
            return (
                "Check that those rows' values are right. If they are, retrain with such rows,"
                " though a trial on these outcomes gained little, or no more than chance would."
            )
        if best is None and self._cause == "base rate":
            return (
                "Recalibrating is the remedy for that, though a trial on these outcomes gained"
                " little, or no more than chance would."
            )
        if best is None:
            return (
                "No trial of recalibrating or retraining on this run's outcomes gained enough to"
                " recommend it."
            )
        if best.move:
            return self._mending(best, best.move)
        text = self._trial(best)
        other = next((each for each in found.remedies if not each.move and each != best), None)
        if other is None or not other.helps:
            return text
        return (
            f"{text} {_NAMES[other.name]} took it to {self._error(other.loss - other.gain.value)}."
        )

    def _gain(self, remedy: Remedy) -> str:
        return f"from {self._error(remedy.loss)} to {self._error(remedy.loss - remedy.gain.value)}"

    def _mending(self, remedy: Remedy, move: Move) -> str:
        if remedy.measured_on == "run":
            how = f"With its values put right, the error on this run fell {self._gain(remedy)}."
        else:
            how = f"In the baseline, undoing the same fault cut the error {self._gain(remedy)}."
        return f"Mend the feed of '{move.feature}', and score these rows again. {how}"

    def _trial(self, remedy: Remedy) -> str:
        return (
            f"{_NAMES[remedy.name]} would help: a trial on half of the outcomes cut the error on"
            f" the other half {self._gain(remedy)}."
        )


def fewest_unlike_rows(found: Analysis, unlike: UnlikeSegment) -> int:
    return int(min(unlike.matched_rows, found.now.loss.row_count - unlike.matched_rows))


def fewest_rows(found: Analysis, segment: Segment) -> int:
    """The run's figures less a segment's are those of the other rows, so they count too."""
    sizes = [
        size
        for part, side in ((segment.now, found.now), (segment.before, found.before))
        for size in (part.row_count, side.loss.row_count - part.row_count)
    ]
    return int(min(sizes))


def unlike_rows(found: Analysis) -> int:
    return round(found.decomposition.unlike_share * found.now.loss.row_count)
