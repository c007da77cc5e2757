"""The sentence that says how much of a rise in loss each part accounts for."""

from trustsql.analysis.diagnosis.decomposition import Split
from trustsql.analysis.diagnosis.words import percent


def in_shares(split: Split, *, is_feed: bool) -> str | None:
    """The largest part first. None if chance could explain the rise."""
    mix = "a different mix of rows"
    if split.unlike:
        mix = "a different mix of the familiar rows"
    elif is_feed:
        mix = "rows whose values have changed, rightly or wrongly"
    parts = [
        (split.mix, mix),
        (split.relationship, "different outcomes for the same kinds of rows"),
        (split.unlike, "the rows that are unlike the baseline's"),
    ]
    shares = [(part.share, name) for part, name in parts if part and part.share]
    if not shares:
        return None
    (share, largest), *others = sorted(shares, key=lambda each: -each[0].value)
    interval = f"95% interval: {percent(max(share.low, 0))} to {percent(min(share.high, 1))}"
    if share.value >= 0.995:
        return (
            f"All of the rise comes from {largest}" + f" ({interval})" * (share.low < 0.995) + "."
        )
    text = f"Of the rise, {percent(share.value)} comes from {largest} ({interval}),"
    if len(others) > 1 and others[1][0].value >= 0.005:  # a part that adds nothing is passed over
        second, name = others.pop(0)
        text += f" {percent(second.value)} from {name},"
    return f"{text} and the rest from {others[0][1]}."
