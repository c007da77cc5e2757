"""Reads a model's file. Its contents decide what it is, and nothing in it runs unless allowed."""

import io
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx

from trustsql.errors import TrustError, listed
from trustsql.models.conversion.builder import LARGEST_GRAPH
from trustsql.models.conversion.dispatch import class_path
from trustsql.models.conversion.estimators import ESTIMATORS
from trustsql.models.conversion.transformers import TRANSFORMERS

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav"}
_PICKLE_STARTS = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")  # joblib may compress one
# What supported models hold, beyond the types that skops itself trusts.
_TRUSTED_MODULES = (
    "sklearn._loss.",
    "sklearn.calibration.",
    "sklearn.ensemble._hist_gradient_boosting.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.metrics.",
    "sklearn.model_selection._split.",
    "sklearn.neural_network._stochastic_optimizers.",
)
_TRUSTED_TYPES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
}


def optional_module(name: str, needed_by: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise TrustError(
            f"{needed_by} needs the package {name.partition('.')[0]}. In a clone:"
            " pip install '.[models]'"
        ) from None


def read_file(path: Path, *, allow_pickle: bool) -> Any:
    """An ONNX model, an estimator or a booster."""
    try:
        if path.stat().st_size > LARGEST_GRAPH:
            raise TrustError(f"'{path.name}' is over 2 GB, the most that a model may be.")
        content = path.read_bytes()
    except OSError as error:
        raise TrustError(f"Cannot read the model '{path}': {error.strerror}.") from error
    try:
        return _read(path, content, allow_pickle=allow_pickle)
    except TrustError:
        raise
    except Exception as error:  # each library has its own errors, and a pickle may raise any
        cause = str(error).strip().partition("\n")[0][:300]
        raise TrustError(
            f"Cannot read the model '{path.name}': {cause}. Save it again, or check that the"
            " libraries here are as new as those that saved it."
        ) from error


def _read(path: Path, content: bytes, *, allow_pickle: bool) -> Any:
    if content.startswith(b"PK"):
        return _read_skops(path.name, content, allow_pickle=allow_pickle)
    if content.startswith((b"tree\n", b"tree\r\n")):
        return _read_lightgbm(content)
    if content.lstrip().startswith(b"{") and b"learner" in content[:200]:
        return _read_xgboost(content)
    if content.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        if not allow_pickle:
            raise TrustError(
                f"'{path.name}' is a pickle, and loading one runs whatever code it holds. If you"
                " trust it, pass `allow_pickle` (--allow-pickle); or save the model with skops."
            )
        return import_module("joblib").load(io.BytesIO(content))
    return read_onnx(content, f"'{path.name}'")


def read_onnx(content: bytes, name: str) -> onnx.ModelProto:
    """Parsed from its bytes, so that no file beside it is opened."""
    try:
        model = onnx.load_model_from_string(content)
    except Exception:  # protobuf's own
        model = onnx.ModelProto()
    if not model.graph.node:
        raise TrustError(
            f"{name} is damaged, or is not a model. A model's file is ONNX, skops, LightGBM's text,"
            " XGBoost's JSON or UBJSON from `save_model`, or a pickle with `allow_pickle`."
        )
    return model


def _read_lightgbm(content: bytes) -> Any:
    # LightGBM ends the process, rather than raise, on some files that are cut short.
    text = content.decode().replace("\r\n", "\n")
    if "\nend of trees" not in text:
        raise ValueError("it is cut short")
    lines = (line for line in text.split("\n") if not line.startswith("tree_sizes="))
    return optional_module("lightgbm", "A LightGBM file").Booster(model_str="\n".join(lines))


def _read_xgboost(content: bytes) -> Any:
    """A file from the scikit-learn interface gets it back, and with it its early stopping."""
    xgboost = optional_module("xgboost", "An XGBoost file")
    booster = xgboost.Booster(model_file=bytearray(content.lstrip()))
    best = booster.attr("best_iteration")
    is_wrapped = b"scikit_learn" in content[:1_000]
    return booster[: int(best) + 1] if best is not None and is_wrapped else booster


def _read_skops(name: str, content: bytes, *, allow_pickle: bool) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "schema.json" not in archive.namelist():
            raise ValueError("it is an archive, but not one from skops")
    skops = optional_module("skops.io", "A skops file")
    supported = {
        kind if isinstance(kind, str) else class_path(kind) for kind in (*ESTIMATORS, *TRANSFORMERS)
    }
    found = skops.get_untrusted_types(data=content)
    strange = [each for each in found if each not in supported and not _is_trusted(each)]
    if strange and not allow_pickle:
        raise TrustError(
            f"'{name}' holds {listed(strange)}, which no supported model needs, and loading it"
            " could run their code. If you trust the file, pass `allow_pickle` (--allow-pickle)."
        )
    return skops.loads(content, trusted=found)


def _is_trusted(path: str) -> bool:
    """A module's own classes and functions count, and not those that it merely imports."""
    if not path.startswith(_TRUSTED_MODULES):
        return path in _TRUSTED_TYPES
    module, _, name = path.rpartition(".")
    return getattr(getattr(import_module(module), name), "__module__", None) == module
