"""Picks each row's reasons: its largest effects by size, ties in feature order."""

import numpy as np

from trustsql.udfs.compiling import CompiledOnceBusy
from trustsql.udfs.inputs import MAX_FEATURES, Floats, Integers

SMALLEST_REASON = 1e-9
# Sizes this close are a tie, so the order does not depend on how a path added up its terms.
_TIE = 1 + 1e-9
_NO_FEATURE = MAX_FEATURES + 1  # it loses every tie


def _rank(effects: Floats, features: Integers, only_positive: bool, reasons: Floats) -> None:
    """Fill `reasons` [row, 2 * rank] with pairs of a feature, from 1, and its effect.

    `effects` and `features` are [slot, row]. An effect that is no reason becomes 0.
    """
    places, rows = min(reasons.shape[1] // 2, len(effects)), effects.shape[1]
    ranked, new_features, new_effects = np.zeros((places, 2, rows)), np.empty(rows), np.empty(rows)
    ranked[:, 0] = _NO_FEATURE
    for slot in range(len(effects)):
        for row in range(rows):
            effect = effects[slot, row]
            is_reason = (effect if only_positive else abs(effect)) >= SMALLEST_REASON
            new_features[row] = np.int32(features[slot, row] + 1)
            new_effects[row] = effect if is_reason else 0.0
        for place in range(min(slot + 1, places)):
            held_features, held_effects = ranked[place, 0], ranked[place, 1]
            for row in range(rows):
                rival, feature = held_features[row], new_features[row]
                held, effect = held_effects[row], new_effects[row]
                is_larger = abs(held) > abs(effect) * _TIE
                stays = is_larger | ((rival < feature) & (abs(effect) <= abs(held) * _TIE))
                kept, swapped = 1.0 * stays, 1.0 - stays  # a branch would not run on vectors
                held_features[row] = kept * rival + swapped * feature
                new_features[row] = kept * feature + swapped * rival
                held_effects[row] = kept * held + swapped * effect
                new_effects[row] = kept * effect + swapped * held
    for place in range(places):
        for row in range(rows):
            reasons[row, 2 * place] = ranked[place, 0, row]
            reasons[row, 2 * place + 1] = ranked[place, 1, row]


rank = CompiledOnceBusy(_rank)
