"""The columns that scoring adds to a source's own."""

import re

from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.quoting import Sql


def added_columns(version: Version, reasons: int, *, has_codes: bool = False) -> dict[str, Sql]:
    """The columns that scoring adds, in order, with their types."""
    columns = {"prediction": version.target.sql_type}
    if version.target.labels:
        positive = ["positive_probability"] if version.target.task == "binary" else []
        columns |= dict.fromkeys(["probability", *positive, "threshold_applied"], "DOUBLE")
    for rank in range(1, reasons + 1):
        columns |= {f"reason_{rank}": "VARCHAR", f"reason_{rank}_effect": "DOUBLE"}
    for rank in range(1, reasons * has_codes + 1):
        columns |= {f"reason_code_{rank}": "VARCHAR", f"reason_sentence_{rank}": "VARCHAR"}
    columns |= {"model_version": "INTEGER", "run_id": "BIGINT"}
    return {name: Sql(sql_type) for name, sql_type in columns.items()}


def is_added_column(name: str) -> bool:
    """Whether scoring some model could add a column of this name."""
    fixed = "prediction|(positive_)?probability|threshold_applied|model_version|run_id"
    return bool(re.fullmatch(rf"{fixed}|reason_(code_|sentence_)?\d+(_effect)?", name_key(name)))
