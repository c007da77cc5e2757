"""Refuses a model's file if the library installed here may read it differently."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from trustsql.errors import TrustError

_SKOPS_VERSION = re.compile(rb'"_sklearn_version":\s*\{[^}]*"content":\s*"\\"([^"\\]+)')
_XGBOOST_JSON_VERSION = re.compile(rb'"version":\s*\[\s*(\d+),\s*(\d+),')
_XGBOOST_UBJSON_VERSION = re.compile(rb"version\[#L\x00{7}\x03i(.)i(.)i", re.DOTALL)


def _other_sklearn(name: str, saved: str) -> TrustError:
    return TrustError(
        f"'{name}' was saved by scikit-learn {saved}, and {sklearn.__version__} is installed here."
        " Another release can load a model and give other answers. Fit and save it again with"
        f" {sklearn.__version__}, or export it to ONNX under {saved} and register that file."
        " To monitor only its scores, pass `score` in place of the file.",
        code="unsupported_model",
    )


@contextmanager
def requiring_same_sklearn(name: str) -> Iterator[None]:
    """Stop loading at the first estimator that another release of scikit-learn saved."""
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            yield
    except InconsistentVersionWarning as warning:
        raise _other_sklearn(name, warning.original_sklearn_version) from None


def require_same_sklearn_in_schema(name: str, schema: bytes) -> None:
    """Check a skops file before its types are looked up, since this release may lack some."""
    for saved in _SKOPS_VERSION.findall(schema):
        if saved.decode() != sklearn.__version__:
            raise _other_sklearn(name, saved.decode())


def require_readable_xgboost(name: str, content: bytes) -> None:
    """XGBoost reads the models of earlier releases, but may misread those of later ones."""
    versions = [tuple(map(ord, each)) for each in _XGBOOST_UBJSON_VERSION.findall(content)]
    if content.lstrip().startswith(b"{"):
        versions += [tuple(map(int, each)) for each in _XGBOOST_JSON_VERSION.findall(content)]
    if versions:
        _require_not_newer(name, "XGBoost", max(versions))


def require_readable_lightgbm(name: str, text: str) -> None:
    if found := re.search(r"^version=v(\d+)$", text, re.MULTILINE):
        _require_not_newer(name, "LightGBM", (int(found[1]),))


def _require_not_newer(name: str, library: str, saved: tuple[int, ...]) -> None:
    installed = import_module(library.lower()).__version__
    if saved > tuple(map(int, installed.split(".")[: len(saved)])):
        release = ".".join(map(str, saved))
        raise TrustError(
            f"'{name}' was saved by {library} {release}, and {installed} is installed here, which"
            f" may misread it. Install {library} {release} or later.",
            code="unsupported_model",
        )
