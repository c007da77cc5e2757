"""The `ablate` operation, whose options may also come from a YAML file."""

import os
import runpy
from importlib import import_module
from typing import Any

from trustsql.analysis.ablation.options import OPTION_FIELDS, Options
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.interfaces.arguments import convert
from trustsql.results import Result
from trustsql.session import Session

ABLATE_OPTIONS = [(name, each.type, each.metadata["about"]) for name, each in OPTION_FIELDS.items()]


def ablate(
    session: Session,
    /,
    model: str,
    *,
    spec: str | os.PathLike[str] | None = None,
    allow_code: bool = False,
    **options: Any,
) -> Result:
    """Retrain without the rows that fail data checks, to see whether they matter to the model.

    Args:
        spec: A YAML file of these options. Those given here win over it.
        allow_code: Let `evaluate` or `estimator` name Python code to import and run.
    """
    from trustsql.analysis.ablate import run_ablation  # SciPy is slow to import

    options = (_read_spec(spec) if spec is not None else {}) | options
    for name in ("evaluate", "estimator"):
        if isinstance(reference := options.get(name), str):
            if not allow_code:
                raise TrustError(
                    f"`{name}` names the Python code '{reference}', which is not run unless you"
                    " allow it. If you trust it, pass --allow-code (or allow_code := true).",
                    code="invalid_argument",
                )
            options[name] = _load(name, reference)
    return run_ablation(session, model, Options(**options))


def _read_spec(file: str | os.PathLike[str]) -> dict[str, Any]:
    from trustsql.interfaces.spec_file import read_yaml  # few runs need YAML

    given = read_yaml(file)
    if not isinstance(given, dict):
        raise TrustError(
            f"The spec '{file}' must be a mapping of options, such as `checks:`.",
            code="malformed_file",
        )
    for name in given.keys() - OPTION_FIELDS.keys():
        hint = (
            "Only whoever runs it can allow code."
            if name == "allow_code"
            else suggestion(str(name), OPTION_FIELDS)
        )
        raise UsageError(f"The spec '{file}' cannot set '{name}'. {hint}")
    return {
        name: convert(name, value, OPTION_FIELDS[name].type)
        for name, value in given.items()
        if value is not None
    }


def _load(option: str, reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place:
        raise UsageError(f"`{option}` must be module:name or file.py:name, not '{reference}'.")
    try:
        is_file = place.endswith(".py")
        found = runpy.run_path(place)[name] if is_file else getattr(import_module(place), name)
        if option == "estimator" and isinstance(found, type):
            found = found()
    except Exception as error:
        raise TrustError(
            f"Cannot load '{reference}'. {type(error).__name__}: {error}", code="user_code_failed"
        ) from error
    if option == "evaluate" and not callable(found):
        raise UsageError(f"'{reference}' is not a function.")
    return found
