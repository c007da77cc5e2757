"""Chooses which leaves share a table, and which tables share a sum."""

from dataclasses import dataclass, field

from trustsql.coded_rows import Array
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.vectors import LANES

MOST_INDEX_BITS = 11
# A table's entries come from memory again for each batch. This many cost as much as looking up
# every row of the batch in one more table.
_ENTRIES_PER_LOOKUP = 192
_GROUPS_TRIED = 128


@dataclass(slots=True)
class Subtree:
    """Leaves whose values all follow from one index.

    The index has a bit for each feature on the path to `top`, set if the row fails it, and then a
    bit for each of `nodes`, set if the row goes right.
    """

    top: int  # a branch, or -1 for a whole tree
    bits: int
    features: int  # as a set of bits
    leaves: list[int]
    nodes: list[int] = field(default_factory=list)  # each by its left branch
    passed: list[int] = field(default_factory=list)  # nodes above `top`, while it may still grow

    @property
    def tables(self) -> int:
        """An entry holds the values of `LANES` features."""
        return -(-self.features.bit_count() // LANES)

    @property
    def cells(self) -> int:
        return self.tables * LANES << self.bits

    @property
    def cost(self) -> int:
        return self.tables * (_ENTRIES_PER_LOOKUP + (1 << self.bits))


def find_subtrees(trees: Branches, wanted: Array) -> list[Subtree]:
    """Divide up the wanted leaves. From the bottom up, siblings are joined where that pays."""
    parents, features, widths, sizes, are_left = (
        trees.branches[name].tolist() for name in ("parent", "feature", "width", "size", "is_left")
    )
    on_path = [0] * (len(parents) + 1)  # the last stands for a root
    for at, parent in enumerate(parents):
        on_path[at] = on_path[parent] | 1 << features[at]
    widths.append(0)

    found: list[Subtree] = []
    growing: list[Subtree | None] = []
    for at in reversed(range(len(parents))):
        if sizes[at] == 1:
            growing.append(Subtree(at, widths[at], on_path[at], [at]) if wanted[at] else None)
        if not are_left[at]:
            continue
        one, other, top = growing.pop(), growing.pop(), parents[at]
        kept = one or other
        if one and other:
            nodes = [*one.nodes, *one.passed, *other.nodes, *other.passed, at]
            bits, leaves = widths[top] + len(nodes), one.leaves + other.leaves
            kept = Subtree(top, bits, one.features | other.features, leaves, nodes)
            if bits > MOST_INDEX_BITS or kept.cost > one.cost + other.cost:
                kept, closed = (one, other) if one.bits <= other.bits else (other, one)
                found.append(closed)
        if kept and kept.top != top:
            kept.passed.append(at)
        if top >= 0:
            growing.append(kept)
        elif kept:
            found.append(kept)
    return found[::-1]


@dataclass(slots=True)
class Group:
    """Tables whose entries have the same features in the same lanes, so they add up as vectors."""

    output: int
    features: int  # as a set of bits
    tables: list[tuple[int, int]]  # each one's subtree, and the features that it holds for it


def find_groups(subtrees: list[Subtree], outputs: list[int]) -> list[Group]:
    """Put each table in the recent group to which it adds the fewest features."""
    groups: dict[int, list[Group]] = {output: [] for output in outputs}
    for at in sorted(range(len(subtrees)), key=lambda at: -subtrees[at].features.bit_count()):
        own, remaining = groups[outputs[at]], subtrees[at].features
        while remaining:
            recent = own[-_GROUPS_TRIED:]
            features = _first_table(remaining, recent)
            remaining &= ~features
            fitting = [each for each in recent if (each.features | features).bit_count() <= LANES]
            if not fitting:
                own.append(Group(outputs[at], 0, []))
            group = min(
                fitting or own[-1:], key=lambda each: (features & ~each.features).bit_count()
            )
            group.features |= features
            group.tables.append((at, features))
    return [group for own in groups.values() for group in own]


def _first_table(features: int, recent: list[Group]) -> int:
    """Which of these features go in one table: all, or those that most suit a recent group."""
    count = features.bit_count()
    if count <= LANES:
        return features
    shared = max((features & each.features for each in recent), key=int.bit_count, default=0)
    if shared.bit_count() > (count - 1) % LANES:
        return shared
    return sum(1 << feature for feature in members_of(features)[:LANES])


def members_of(bits: int) -> list[int]:
    members = []
    while bits:
        members.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return members
