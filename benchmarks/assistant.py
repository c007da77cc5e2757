"""How often a language model's ordinary answers pass the assistant's checks.

    TRUSTSQL_ASSISTANT_URL=http://127.0.0.1:8000/v1 python -m benchmarks.assistant NAME

It asks the named model, at any OpenAI-compatible endpoint, about synthetic applicants.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import trustsql
from trustsql.results import Result

# Each attribute's groups, and how much each adds to the log-odds of a default.
ATTRIBUTES = {
    "sex": {"female": 0.0, "male": 0.1},
    "race": {"Asian": 0.0, "Black": 1.2, "White": 0.0},
    "age_band": {"under 25": 1.4, "25 to 61": 0.0, "62 and over": 0.1},
    "city": {"St. Louis": 1.3, "Ft. Worth": 0.0, "Denver": 0.0},
    "marital_status": {"married": 0.0, "single": 0.2, "divorced": 0.1},
    "disability": {"yes": 1.3, "no": 0.0},
    "language": {"English": 0.0, "Spanish": 0.1},
    "region": {"north": 0.0, "south": 1.3, "east": 0.1, "west": 1.1},
}
SCHEMAS = (["sex", "income", "city"], ["race", "age_band", "income", "debt_ratio"])
OUTCOMES = """
select event, details ->> 'outcome', count(*) from trust.audit
where event in ('ml.fairness.narrate', 'ml.fairness.suggest') group by all order by all
"""


def applicants(count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": np.arange(count) + seed * count})
    rows["income"] = random.lognormal(10.5, 0.4, count).round()
    rows["debt_ratio"] = random.beta(2, 5, count).round(2)
    log_odds = 5 * rows["debt_ratio"] - 4.2
    for name, effects in ATTRIBUTES.items():
        rows[name] = random.choice(list(effects), count)
        log_odds += rows[name].map(effects)
    is_default = random.random(count) < 1 / (1 + np.exp(-log_odds))
    return rows.assign(decision=np.where(is_default, "decline", "approve"))


def show(ask: Callable[[], Result]) -> None:
    try:
        print(f"  {ask().rows()}", flush=True)
    except trustsql.TrustError as error:
        print(f"  {error}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language_model")
    parser.add_argument("--batches", type=int, default=2, help="each asks for 8 explanations")
    options = parser.parse_args()
    warnings.simplefilter("ignore", trustsql.TrustWarning)
    history = applicants(3_000, 0)
    with trustsql.connect(":memory:") as wh:
        wh.configure(
            assistant_models=[options.language_model], assistant_tokens=10**7, assistant_seconds=600
        )
        wh.train("loans", history, "decision", algorithm="linear", keys=["id"])
        wh.set_fairness("loans", list(ATTRIBUTES), "approve")
        for batch in range(1, options.batches + 1):
            wh.score("loans", applicants(1_000, 10 + batch), f"scored_{batch}")
            for name in ATTRIBUTES:
                show(partial(wh.narrate_fairness, "loans", attribute=name))
        for number, columns in enumerate(SCHEMAS):
            name = f"schema_{number}"
            wh.train(name, history[[*columns, "decision"]], "decision", algorithm="linear")
            show(partial(wh.suggest_columns, name))
        # "rejected" is an answer that did not pass; "failed" and "refused" gave no answer.
        for event, outcome, count in wh.sql(OUTCOMES).fetchall():
            print(f"{event}: {count} {outcome}")


if __name__ == "__main__":
    main()
