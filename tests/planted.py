"""Synthetic customers with a planted change, for `diagnose` to name. A benchmark uses them too."""

import numpy as np
import pandas as pd

SEGMENT = "region = 'west' and age > 45"
FEATURES = ["age", "spend", "calls", "usage", "plan", "region"]
# The cause that each change must be given, and a word that its finding must have.
PLANTED = {
    "nothing": ("none", ""),
    "segment": ("segment", "'west'"),
    "mix": ("mix", "'plan'"),
    "units": ("feed", "'spend' seems to have changed units"),
    "missing": ("feed", "'usage' went missing"),
    "base rate": ("base rate", "risen"),
    "new rows": ("unlike rows", "\"region\" = 'abroad'"),
}


def customers(rows, seed, change="nothing", first_id=0):
    """`churned` is a label and `value` a number. The plan 'pro' is the hardest to predict."""
    random = np.random.default_rng(seed)
    plans = [0.15, 0.15, 0.7] if change == "mix" else [0.45, 0.35, 0.2]
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "age": random.integers(18, 80, rows),
            "spend": random.lognormal(4, 0.6, rows).round(2),
            "calls": random.poisson(1.0, rows),
            "usage": random.normal(size=rows).round(3),
            "plan": random.choice(["basic", "plus", "pro"], rows, p=plans),
            "region": random.choice(["north", "south", "east", "west"], rows),
        }
    )
    if change == "new rows":
        frame["region"] = frame.region.mask(random.random(rows) < 0.25, "abroad")
    margin = (
        3 * (frame.region == "abroad") + 0.6 * frame.calls - 0.02 * (frame.age - 45) - frame.usage
    )
    margin += 1.5 * (np.log(frame.spend) - 4) + frame.plan.map(
        {"basic": -4, "plus": -3, "pro": -0.6}
    )
    margin += {"segment": 2.5 * frame.eval(SEGMENT.replace("=", "==")), "base rate": 0.9}.get(
        change, 0
    )
    frame["churned"] = np.where(margin + random.logistic(size=rows) > 0, "yes", "no")
    frame["value"] = 10 + margin + random.normal(size=rows) * np.where(frame.plan == "pro", 2, 1)
    if change == "units":
        frame["spend"] *= 100
    if change == "missing":
        frame["usage"] = frame.usage.where(random.random(rows) > 0.7)
    return frame
