"""Names and values that break whatever does not keep them as text."""

import json
import os
from dataclasses import dataclass
from random import Random

from support import customers

PIECES = [
    *("'", "''", '"', '""', "`", "\\", "\\'", "$$", "$1", "?", ":=", "%s", "%", "{", "}", "{0}"),
    *(
        "; drop table kept; --",
        "/*",
        "*/",
        "(",
        ")",
        ",",
        ".",
        "/",
        "..",
        "*",
        "[",
        "]",
        "\n",
        "\t",
    ),
    *("{{ 7 * 7 }}", "{% if", "{#", "${x}", "<script>alert(1)</script>", "</svg>", "&amp;", "<!--"),
    *("[bold red]", "[/]", ":smile:", "\x1b[2J", "\x1b]0;title\x07", "\x9b1m", "\u202e", "$x^$"),
    *("=1+1", "@SUM(A1)", "-2", "KeyboardInterrupt", "ß", "İ", "顧客", "عميل", "e\u0301", "🙂"),
]
# More with TRUSTSQL_TEST_SEEDS=50.
SEEDS = range(int(os.environ.get("TRUSTSQL_TEST_SEEDS", "1")))
LINEAR = {"algorithm": "linear", "parameters": {}, "calibrate": False}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        value = json.dumps(value)
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


@dataclass
class Names(dict):
    """Gives each plain word its awkward twin. Together the twins hold every piece."""

    seed: object

    def __post_init__(self):
        words = "model history batch scored id calls plan churned basic plus pro no yes note"
        random, pieces = Random(self.seed), list(PIECES)
        random.shuffle(pieces)
        for at, word in enumerate(words.split()):
            first, *rest = pieces[at :: len(words.split())]
            # Spaces around a value do not count.
            self[word] = word if self.seed is None else (first + word + "".join(rest)).strip()

    def rows(self, count, seed):
        frame = customers(count, seed, first_id=seed * 1_000)[["id", "calls", "plan", "churned"]]
        return frame.replace({"plan": self, "churned": self}).rename(columns=self)

    def load(self, connection):
        for table, count, seed in [("history", 300, 1), ("batch", 150, 2)]:
            connection.register("frame", self.rows(count, seed))
            connection.execute(f"create table {quoted(self[table])} as from frame")
        connection.unregister("frame")

    def plain(self, rows):
        """Rows, with each twin as its word again."""
        words = {twin: word for word, twin in self.items()}
        return [tuple(words.get(cell, cell) for cell in row) for row in rows]
