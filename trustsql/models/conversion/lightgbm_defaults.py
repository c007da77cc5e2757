"""Decides where LightGBM's trees send a value of a kind that their fitted rows did not have.

LightGBM reads such a missing number as 0, which may be far outside the feature's range, and sends
an unseen category to the right, which is often the rare side. Both go with the majority here, as
they do in scikit-learn.
"""

from collections.abc import Mapping
from itertools import pairwise

from trustsql.coded_rows import Array

_IS_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8  # bits of a node's decision type
_WORD = 32


def with_larger_child_as_default(model: str, seen: Mapping[int, Array]) -> str:
    """Rewrite a model in LightGBM's text format. `seen` has each category's fitted codes."""
    body, end, rest = model.partition("\nend of trees")
    header, *trees = body.split("\nTree=")
    # The trees' lengths change. Without this line, LightGBM reads them one after another.
    lines = [line for line in header.split("\n") if not line.startswith("tree_sizes=")]
    codes = {at: sum(1 << int(code) for code in own) for at, own in seen.items()}
    rewritten = [_rewritten(tree, codes) for tree in trees]
    return "\nTree=".join(["\n".join(lines), *rewritten]) + end + rest


def _rewritten(tree: str, seen: Mapping[int, int]) -> str:
    lines = [line.partition("=") for line in tree.split("\n")]
    fields = {name: values for name, _, values in lines}

    def read(name: str) -> list[int]:
        return [int(each) for each in fields.get(name, "").split()]

    kinds, left, right = read("decision_type"), read("left_child"), read("right_child")
    features, places = read("split_feature"), fields["threshold"].split()
    rows = read("internal_count") + read("leaf_count")[::-1]  # leaf k is the child ~k
    words, bounds = read("cat_threshold"), read("cat_boundaries")
    sets = [
        sum(word << _WORD * at for at, word in enumerate(words[start:stop]))
        for start, stop in pairwise(bounds)
    ]
    for node, kind in enumerate(kinds):
        is_left_larger = rows[left[node]] > rows[right[node]]
        if kind & _IS_CATEGORICAL:
            if is_left_larger:  # the set, which goes left, then lists the other side
                sets[int(places[node])] ^= seen[features[node]]
                left[node], right[node] = right[node], left[node]
        elif not kind & _NAN_IS_MISSING:
            kinds[node] = _NAN_IS_MISSING | _DEFAULT_LEFT * is_left_larger

    words, bounds = [], [0]
    for codes in sets:
        words += [codes >> at & (1 << _WORD) - 1 for at in range(0, codes.bit_length() or 1, _WORD)]
        bounds.append(len(words))
    changed = {
        "decision_type": kinds,
        "left_child": left,
        "right_child": right,
        "cat_threshold": words,
        "cat_boundaries": bounds,
    }
    fields |= {name: " ".join(map(str, values)) for name, values in changed.items()}
    return "\n".join(name + equals + fields[name] for name, equals, _ in lines)
