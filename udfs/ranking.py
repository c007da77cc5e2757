"""Picks each row's reasons: its largest effects by size, ties in feature order."""

from trustsql.udfs.compiling import CompiledOnceBusy
from trustsql.udfs.inputs import Floats, Integers

SMALLEST_REASON = 1e-9
# Sizes this close are a tie, so the order does not depend on how a path added up its terms.
_TIE = 1 + 1e-9


def _rank(effects: Floats, features: Integers, only_positive: bool, reasons: Floats) -> None:
    """Fill `reasons` [row, 2 * rank] with pairs of a feature, from 1, and its effect.

    `effects` and `features` are [slot, row]. An effect that is no reason becomes 0.
    """
    places = reasons.shape[1] // 2
    for row in range(effects.shape[1]):
        for slot in range(len(effects)):
            effect, feature = effects[slot, row], features[slot, row] + 1
            if (effect if only_positive else abs(effect)) < SMALLEST_REASON:
                effect = 0.0
            size, place = abs(effect), min(slot, places)
            while place:
                rival, rival_size = reasons[row, 2 * place - 2], abs(reasons[row, 2 * place - 1])
                if rival_size > size * _TIE or (rival < feature and size <= rival_size * _TIE):
                    break
                if place < places:
                    reasons[row, 2 * place] = rival
                    reasons[row, 2 * place + 1] = reasons[row, 2 * place - 1]
                place -= 1
            if place < places:
                reasons[row, 2 * place], reasons[row, 2 * place + 1] = feature, effect


rank = CompiledOnceBusy(_rank)
