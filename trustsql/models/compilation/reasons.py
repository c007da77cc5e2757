"""Reasons and decline letters in SQL, by the rules of udfs/answers.py and udfs/letters.py."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trustsql.catalog.version import Version
from trustsql.coded_rows import MAX_FEATURES
from trustsql.engines.quoting import Sql
from trustsql.models.compilation.operators import Operators, Term
from trustsql.models.compilation.program import Program
from trustsql.models.reason_codes import wordings
from trustsql.udfs.answers import SMALLEST_REASON, TIE
from trustsql.udfs.question import Question


class Candidate(NamedTuple):
    size: Sql  # 0 if it is no reason
    feature: Sql | int  # which also settles ties


def signed_effects(
    operators: Operators, effects: Sequence[Sequence[Term]], about: Sql | int, classes: int
) -> list[Sql]:
    """Each feature's effect on the class `about`. Of two, `effects` has only the second's."""
    program, signed = operators.program, []
    for own in effects:
        by_class = [operators("Neg", own[0]), own[0]] if classes == 2 else own
        written = [operators.sql(each) for each in by_class]
        chosen = (
            written[about] if isinstance(about, int) else program.case(enumerate(written), of=about)
        )
        signed.append(program.define(chosen))
    return signed


def _ranked(program: Program, candidates: Sequence[Candidate], places: int) -> Iterator[Sql]:
    """The feature in each place, or NULL."""
    for _ in range(places):
        largest = program.extreme("greatest", [each.size for each in candidates])
        tied = [
            (program("is_at_least", program("multiply", size, TIE), largest), feature)
            for size, feature in candidates
        ]
        if all(isinstance(each.feature, int) for each in candidates):
            first = program.choose(tied)
        else:
            first = program.extreme(
                "least", [program.choose([each], MAX_FEATURES) for each in tied]
            )
        chosen = program.choose([(program("is_above", largest, 0), first)])
        yield chosen
        candidates = [
            Candidate(program.choose([(program("equals", chosen, feature), 0.0)], size), feature)
            for size, feature in candidates
        ]


def _counted(program: Program, size: Sql) -> Sql:
    return program.choose([(program("is_at_least", size, SMALLEST_REASON), size)], 0.0)


def reason_columns(
    program: Program, version: Version, question: Question, effects: Sequence[Sql]
) -> dict[str, Sql]:
    """`effects` is empty for a model that has none."""
    sizes = [program("absolute", each) if question.toward is None else each for each in effects]
    candidates = [Candidate(_counted(program, size), at) for at, size in enumerate(sizes)]
    places = list(_ranked(program, candidates, min(question.reasons, len(effects))))
    names = [each.name for each in version.features]
    columns: dict[str, Sql] = {}
    for rank in range(1, question.reasons + 1):
        name, effect = program.dialect("as_text", None), program.dialect("as_double", None)
        if rank <= len(places):
            name = program.choose(enumerate(names), of=places[rank - 1])
            effect = program.choose(enumerate(effects), of=places[rank - 1])
        columns |= {f"reason_{rank}": name, f"reason_{rank}_effect": effect}
    return columns


def letter_columns(
    program: Program,
    version: Version,
    length: int,
    effects: Sequence[Sql],
    are_missing: Sequence[Sql],
    is_declined: Sql,
) -> dict[str, Sql]:
    """Codes are ranked by their features' summed effects, and take the largest one's wording."""
    words, count = wordings(version), len(version.features)
    shares: dict[str, list[tuple[int, Sql]]] = defaultdict(list)
    for at, effect in enumerate(effects):
        present, missing = words[at].code, words[at + count].code
        if present == missing:
            shares[present].append((at, effect))
        else:
            shares[present].append((at, program.choose([(are_missing[at], 0.0)], effect)))
            shares[missing].append((at, program.choose([(are_missing[at], effect)], 0.0)))
    candidates = []
    for own in shares.values():
        parts = [effect for _, effect in own]
        largest, total = program.extreme("greatest", parts), program.total(parts)
        leading = program.choose(
            (program("is_at_least", program("multiply", effect, TIE), largest), at)
            for at, effect in own
        )
        counts = program.all_of([is_declined, program("is_at_least", largest, SMALLEST_REASON)])
        candidates.append(
            Candidate(program.choose([(counts, _counted(program, total))], 0.0), leading)
        )
    places, columns = list(_ranked(program, candidates, min(length, len(effects)))), {}
    for rank in range(1, length + 1):
        for part, title in enumerate(["code", "sentence"]):
            texts = (
                (at, program.case([(is_missing, words[at + count][part])], words[at][part]))
                for at, is_missing in enumerate(are_missing)
            )
            columns[f"reason_{title}_{rank}"] = (
                program.choose(texts, of=places[rank - 1])
                if rank <= len(places)
                else program.dialect("as_text", None)
            )
    return columns
