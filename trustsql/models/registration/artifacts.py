"""Reads a model's file. Its contents decide what it is, and nothing in it runs unless allowed."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from trustsql.errors import TrustError, listed
from trustsql.models.conversion.builder import LARGEST_GRAPH
from trustsql.models.conversion.catboost_trees import loss_of
from trustsql.models.conversion.dispatch import class_path
from trustsql.models.conversion.estimators import ESTIMATORS
from trustsql.models.conversion.transformers import TRANSFORMERS
from trustsql.models.registration.library_versions import (
    require_readable_lightgbm,
    require_readable_xgboost,
    require_same_sklearn_in_schema,
    requiring_same_sklearn,
)

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav"}
# How joblib may have compressed a pickle, by the file's first bytes.
_COMPRESSIONS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_PICKLE_STARTS = (b"\x80", *_COMPRESSIONS)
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
    "sklearn.compose._column_transformer._RemainderColsList",  # in scikit-learn 1.6
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
}


def optional_module(name: str, needed_by: str) -> Any:
    extra = "catboost" if name == "catboost" else "models"
    try:
        return import_module(name)
    except ImportError:
        raise TrustError(
            f"{needed_by} needs the package {name.partition('.')[0]}. In a clone:"
            f" pip install '.[{extra}]'",
            code="missing_dependency",
        ) from None
    except OSError as error:  # the package is there, but a library that it links to is not
        raise TrustError(
            f"{needed_by} needs the package {name}, which could not be loaded: {error}. Usually"
            " OpenMP is missing: the package libgomp1 on Debian, or libomp in Homebrew.",
            code="missing_dependency",
        ) from error


def read_file(path: Path, *, allow_pickle: bool) -> Any:
    """Load a file as an ONNX model, an estimator or a booster."""
    try:
        if path.stat().st_size > LARGEST_GRAPH:
            raise TrustError(
                f"'{path.name}' is over 2 GB, the most that a model may be.", code="limit_exceeded"
            )
        content = path.read_bytes()
    except OSError as error:
        raise TrustError(
            f"Cannot read the model '{path}': {error.strerror}.", code="file_error"
        ) from error
    try:
        return _read(path, content, allow_pickle=allow_pickle)
    except TrustError:
        raise
    except Exception as error:  # each library has its own errors, and a pickle may raise any
        cause = str(error).strip().partition("\n")[0][:300]
        raise TrustError(
            f"Cannot read the model '{path.name}': {cause}. Save it again, or check that the"
            " libraries here are the same releases as those that saved it.",
            code="malformed_file",
        ) from error


def _read(path: Path, content: bytes, *, allow_pickle: bool) -> Any:
    if content.startswith(b"PK"):
        return _read_skops(path.name, content, allow_pickle=allow_pickle)
    if content.startswith((b"tree\n", b"tree\r\n")):
        return _read_lightgbm(path.name, content)
    if content.lstrip().startswith(b"{") and b"learner" in content[:200]:
        return _read_xgboost(path.name, content)
    if content.startswith(b"CBM1"):
        return _read_catboost(path, "cbm")
    if content.lstrip().startswith(b"{") and b'"features_info"' in content:
        return _read_catboost(path, "json")
    if content.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        if not allow_pickle:
            raise TrustError(
                f"'{path.name}' is a pickle, and loading one runs whatever code it holds. If you"
                " trust it, pass `allow_pickle` (--allow-pickle); or save the model with skops.",
                code="unsupported_model",
            )
        return _read_pickle(path.name, content)
    return read_onnx(content, f"'{path.name}'")


def read_onnx(content: bytes, name: str) -> onnx.ModelProto:
    """Parse an ONNX model from its bytes, so that no file that it points to is opened."""
    try:
        model = onnx.load_model_from_string(content)
    except Exception:  # protobuf's own
        model = onnx.ModelProto()
    if not model.graph.node:
        raise TrustError(
            f"{name} is damaged, or is not a model. A model's file is ONNX, skops, LightGBM's text,"
            " XGBoost's JSON or UBJSON, CatBoost's own format or JSON, or a pickle with"
            " `allow_pickle`.",
            code="malformed_file",
        )
    return model


def _read_lightgbm(name: str, content: bytes) -> Any:
    # LightGBM ends the process, rather than raise, on some files that are cut short.
    text = content.decode().replace("\r\n", "\n")
    if "\nend of trees" not in text:
        raise ValueError("it is cut short")
    lightgbm = optional_module("lightgbm", "A LightGBM file")
    require_readable_lightgbm(name, text)
    lines = (line for line in text.split("\n") if not line.startswith("tree_sizes="))
    return lightgbm.Booster(model_str="\n".join(lines))


def _read_xgboost(name: str, content: bytes) -> Any:
    """The class that saved the file loads it, since only an estimator stops at its best round."""
    xgboost = optional_module("xgboost", "An XGBoost file")
    require_readable_xgboost(name, content)
    booster = xgboost.Booster(model_file=bytearray(content.lstrip()))
    if (saved := booster.attr("scikit_learn")) is None:
        return booster
    settings = json.loads(saved)
    kind = settings.get("_estimator_type") or settings.get("type", "")
    estimator = xgboost.XGBClassifier() if "classifier" in kind.lower() else xgboost.XGBRegressor()
    if kind == "ranker":
        return booster  # whose objective is refused by name
    estimator.load_model(bytearray(content.lstrip()))
    if settings.get("missing") is not None:  # releases before 2.0 saved it
        estimator.missing = settings["missing"]
    return estimator


def _read_catboost(path: Path, form: str) -> Any:
    """Load the file as a classifier or a regressor, as its loss says."""
    catboost = optional_module("catboost", "A CatBoost file")
    loss = loss_of(catboost.CatBoost().load_model(str(path), form))
    is_classifier = catboost.CatBoost._is_classification_objective(loss)
    estimator = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
    return estimator.load_model(str(path), form)


def as_catboost_estimator(model: Any) -> Any:
    """A plain `CatBoost` object, which predicts raw scores, as a classifier or a regressor."""
    if not model.is_fitted():
        raise TrustError("This CatBoost is not fitted. Fit it first.", code="unsupported_model")
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "model.cbm"))
        return _read_catboost(path, "cbm")


def _read_pickle(name: str, content: bytes) -> Any:
    unpack = next((how for start, how in _COMPRESSIONS.items() if content.startswith(start)), bytes)
    content = unpack(content)
    require_readable_xgboost(name, content)
    with requiring_same_sklearn(name):
        return import_module("joblib").load(io.BytesIO(content))


def _read_skops(name: str, content: bytes, *, allow_pickle: bool) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "schema.json" not in archive.namelist():
            raise ValueError("it is an archive, but not one from skops")
        require_same_sklearn_in_schema(name, archive.read("schema.json"))
        for member in archive.namelist():
            if member.endswith(".bin"):
                require_readable_xgboost(name, archive.read(member))
    skops = optional_module("skops.io", "A skops file")
    supported = {
        kind if isinstance(kind, str) else class_path(kind) for kind in (*ESTIMATORS, *TRANSFORMERS)
    }
    found = skops.get_untrusted_types(data=content)
    untrusted = [each for each in found if each not in supported and not _is_trusted(each)]
    if untrusted and not allow_pickle:
        raise TrustError(
            f"'{name}' holds {listed(untrusted)}, which no supported model needs, and loading it"
            " could run their code. If you trust the file, pass `allow_pickle` (--allow-pickle).",
            code="unsupported_model",
        )
    with requiring_same_sklearn(name):
        return skops.loads(content, trusted=found)


def _is_trusted(path: str) -> bool:
    """Trust what a trusted module defines, but not what it merely imports."""
    if not path.startswith(_TRUSTED_MODULES):
        return path in _TRUSTED_TYPES
    module, _, name = path.rpartition(".")
    return getattr(getattr(import_module(module), name), "__module__", None) == module
