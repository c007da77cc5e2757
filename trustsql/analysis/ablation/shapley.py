"""Splits the effect of dropping every check's failures among the checks."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from math import comb

import numpy as np

from trustsql.analysis.ablation.entries import Entry
from trustsql.analysis.ablation.plan import Arm, Plan, Variant
from trustsql.analysis.ablation.removal_variants import chosen_failures, remove

_BUDGET = 256
_ORDERS = 200

Coalition = tuple[int, ...]
Weights = dict[Coalition, float]  # a value is this weighted sum of the coalitions' scores


def shapley(plan: Plan, entry: Entry) -> None:
    failures = chosen_failures(plan, entry)
    names, sets = list(failures), list(failures.values())
    everything = plan.union(sets)
    if not plan.without(everything).row_count:
        plan.space.messages.notes.append("Left out 'shapley': every row fails a check.")
    if not sets or not plan.without(everything).row_count:
        return
    is_all = len(sets) == len(plan.checks.failures())
    total = "drop_all" if is_all else "drop_steps: " + " + ".join(names)
    remove(plan, total, total.partition(":")[0], everything)

    if 2 ** len(sets) <= entry.count("budget", _BUDGET):
        plan.require_within_limit(2 ** len(sets))
        weights = exact_weights(len(sets))
    else:
        orders = entry.count("orders", _ORDERS)
        plan.require_within_limit(orders)
        weights = sampled_weights(len(sets), orders, plan.options.seed)
        plan.space.messages.notes.append(
            f"The Shapley values are estimated from {orders} sampled orders of the checks."
        )
    weights = shared_among_equals(weights, [plan.without(each).key for each in sets])

    arms, controls = {}, {}
    for coalition in sorted({each for value in weights for each in value} | {()}):
        name = "shapley: " + " + ".join(names[at] for at in coalition)
        removed = plan.union(sets[at] for at in coalition)
        arms[coalition] = plan.fixed(name, plan.without(removed))
        if plan.options.control != "none":
            # The flags move to the rows of the total's control, and keep their overlaps.
            moved = [
                plan.space.sql(
                    "sets.moved",
                    chosen=removed,
                    within=everything,
                    onto=plan.drawn(everything, seed),
                    draws=plan.draws(seed),
                )
                for seed in plan.options.seeds
            ]
            controls[coalition] = plan.redrawn(f"control of {name}", [*map(plan.without, moved)])
    for check, failing, value in zip(names, sets, weights, strict=True):
        plan.add(
            Variant(
                name=f"shapley: {check}",
                kind="shapley",
                arm=_on_top_of_full(value, arms),
                rows_removed=plan.size(failing),
                control=_on_top_of_full(value, controls) if controls else None,
            )
        )


def exact_weights(players: int) -> list[Weights]:
    weights = [defaultdict[Coalition, float](float) for _ in range(players)]
    for player, value in enumerate(weights):
        others = [other for other in range(players) if other != player]
        for size in range(players):
            for before in combinations(others, size):
                _credit(value, before, player, 1 / (players * comb(players - 1, size)))
    return [*map(dict, weights)]


def sampled_weights(players: int, orders: int, seed: int) -> list[Weights]:
    """Estimate from random orders, each also used in reverse. The values add up to the total."""
    weights = [defaultdict[Coalition, float](float) for _ in range(players)]
    random, order = np.random.default_rng(seed), list[int]()
    for drawn in range(orders):
        order = order[::-1] if drawn % 2 else random.permutation(players).tolist()
        for at, player in enumerate(order):
            _credit(weights[player], order[:at], player, 1 / orders)
    return [*map(dict, weights)]


def _credit(value: Weights, before: Sequence[int], player: int, weight: float) -> None:
    value[tuple(sorted([*before, player]))] += weight
    value[tuple(sorted(before))] -= weight


def shared_among_equals(weights: list[Weights], kinds: Sequence[Hashable]) -> list[Weights]:
    """Give checks with equal failures their average, since sampling would favour one of them."""
    pooled = defaultdict[Hashable, Weights](lambda: defaultdict(float))
    for kind, value in zip(kinds, weights, strict=True):
        for coalition, weight in value.items():
            pooled[kind][coalition] += weight / kinds.count(kind)
    return [pooled[kind] for kind in kinds]


def _on_top_of_full(value: Weights, arms: Mapping[Coalition, Arm]) -> Arm:
    summed = [defaultdict[str, float](float, full) for full in arms[()]]
    for coalition, weight in value.items():
        for terms, (key,) in zip(summed, arms[coalition], strict=True):
            terms[key] += weight
    return [*map(dict, summed)]
