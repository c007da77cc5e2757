"""Traces column-wise preprocessing, to learn which raw feature each encoded column comes from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trustsql.coded_rows import Array
from trustsql.udfs.graph.columns import Column, Value
from trustsql.udfs.graph.elementwise import ELEMENTWISE, each_column
from trustsql.udfs.graph.nodes import attributes
from trustsql.udfs.graph.protos import NodeProto, dtype_of
from trustsql.udfs.graph.trees import is_bin_number

Options = dict[str, Any]
Columns = list[Column] | None
_LARGEST_WHOLE = 2.0**62
_DEFAULTS: dict[str, tuple[str, Any]] = {
    "f": ("default_float", 0.0),
    "i": ("default_int64", -1),
    "O": ("default_string", "_Unused"),
}


def trace_columns(node: NodeProto, arguments: Sequence[Value]) -> Columns:
    """The columns of a node's output, or None if it is not known to be column-wise."""
    name, (first, *others) = node.op_type, arguments
    if name in ELEMENTWISE and len(arguments) <= (3 if name == "Where" else 2):
        return each_column(name, arguments)
    if is_bin_number(node) and isinstance(first, list):
        return _bin_number(first[0], attributes(node)["nodes_splits"])
    if name == "Concat" and attributes(node)["axis"] != 0:
        blocks = [block for block in arguments if isinstance(block, list)]
        is_whole = len(blocks) == len(arguments)
        return [column for block in blocks for column in block] if is_whole else None
    if name == "Gather" and isinstance(first, np.ndarray):
        is_table = first.ndim == 1
        return each_column("Lookup", others, partial(first.take, mode="wrap")) if is_table else None
    constants = [each for each in others if isinstance(each, np.ndarray)]
    if name in _READERS and isinstance(first, list) and len(constants) == len(others):
        return _READERS[name](first, constants, attributes(node))
    return None


def _bin_number(column: Column, splits: Array) -> Columns:
    edges = np.sort(splits[np.isfinite(splits)])

    def search(values: Array) -> Array:
        return np.where(np.isnan(values), 0, edges.searchsorted(values))

    (found,) = each_column("Lookup", [[column]], search, edges) or []
    latest: list[tuple[Array | None, Array]] = [(None, edges)]

    def encode(values: Array) -> Array:
        """Several tables are read for one batch, so the latest search is kept."""
        given, bins = latest[0]
        if given is not values:
            bins = found.encode(values)
            latest[0] = values, bins
        return bins

    # The tables hold polynomials, which match the original only to about the last digit.
    return [replace(found, encode=encode, is_exact=False)]


def _as(dtype: Any, columns: list[Column]) -> Columns:
    if np.dtype(dtype).kind == "f":
        return each_column("Identity", [columns], partial(np.asarray, dtype=dtype))
    if dtype == np.int64:
        return each_column("Floor", [columns], _whole_part)
    if np.dtype(dtype).kind == "O":
        return None
    return each_column("Lookup", [columns], partial(np.asarray, dtype=dtype))


def _whole_part(values: Array) -> Array:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values).clip(-_LARGEST_WHOLE, _LARGEST_WHOLE)
    return values.astype(np.int64)


def _cast(columns: list[Column], _: list[Array], options: Options) -> Columns:
    return _as(dtype_of(options["to"]), columns)


def _pick(columns: list[Column], constants: list[Array], options: Options) -> Columns:
    return [columns[at] for at in constants[0].ravel()]


def _gather(columns: list[Column], constants: list[Array], options: Options) -> Columns:
    return _pick(columns, constants, options) if options.get("axis", 0) in {1, -1} else None


def _slice(columns: list[Column], constants: list[Array], options: Options) -> Columns:
    match [each.tolist() for each in constants]:
        case [[start], [end], [1 | -1]] | [[start], [end], [1 | -1], [1]]:
            return columns[start:end]
    return None


def _reshape(columns: list[Column], constants: list[Array], options: Options) -> Columns:
    rows, *rest = constants[0].tolist()
    keeps_rows = rows == 0 or (rows == -1 and np.prod(rest) == len(columns))
    return columns if keeps_rows else None


def _flatten(columns: list[Column], _: list[Array], options: Options) -> Columns:
    return columns if options.get("axis", 1) == 1 else None


def _clip(columns: list[Column], constants: list[Array], options: Options) -> Columns:
    if len(constants) != 2:
        return None
    floored = each_column("Max", [columns, constants[0]])
    return floored and each_column("Min", [floored, constants[1]])


def _scaler(columns: list[Column], _: list[Array], options: Options) -> Columns:
    centred = each_column("Sub", [columns, options["offset"].astype(np.float32)])
    scaled = centred and each_column("Mul", [centred, options["scale"].astype(np.float32)])
    return scaled and _as(np.float32, scaled)


def _imputer(columns: list[Column], _: list[Array], options: Options) -> Columns:
    if "imputed_value_floats" in options:
        fills = options["imputed_value_floats"].astype(np.float32)
        marker = options.get("replaced_value_float", 0.0)
    else:
        fills, marker = options["imputed_value_int64s"], options.get("replaced_value_int64", 0)
    if marker != marker:
        is_missing = each_column("IsNaN", [columns])
    else:
        is_missing = each_column("Equal", [columns, np.array(marker, fills.dtype)])
    return is_missing and each_column("Where", [is_missing, fills, columns])


def _binarizer(columns: list[Column], _: list[Array], options: Options) -> Columns:
    above = each_column("Greater", [columns, np.array(options.get("threshold", 0.0))])
    return above and _as(np.float32, above)


def _one_hot(columns: list[Column], _: list[Array], options: Options) -> Columns:
    if "cats_strings" in options:
        known, whole = options["cats_strings"], columns
    elif options.get("zeros", 1):
        known, whole = options["cats_int64s"], _as(np.int64, columns) or []
    else:
        return None  # only onnxruntime fails on an unknown number, as it must
    flags = [flag for column in whole for flag in each_column("Equal", [[column], known]) or []]
    return _as(np.float32, flags)


def _label_encoder(columns: list[Column], _: list[Array], options: Options) -> Columns:
    found = {name.partition("_")[0]: value for name, value in options.items()}
    if "keys" not in found:
        return None
    keys, values = found["keys"], found["values"]
    values = values.astype(np.float32) if "values_floats" in options else values
    name, default = _DEFAULTS[values.dtype.kind]
    default = options.get("default_tensor", [options.get(name, default)])[0]
    return _mapped(columns, keys, values, default)


def _category_mapper(columns: list[Column], _: list[Array], options: Options) -> Columns:
    if "default_int64" not in options:
        return None
    return _mapped(
        columns, options["cats_strings"], options["cats_int64s"], options["default_int64"]
    )


def _mapped(columns: list[Column], keys: Array, values: Array, default: Any) -> Columns:
    places = {key if key == key else None: at for at, key in enumerate(keys.tolist())}
    table = np.append(values, np.array([default], values.dtype))

    def look_up(given: Array) -> Array:
        different, back = np.unique(given, return_inverse=True)
        found = [places.get(key if key == key else None, -1) for key in different.tolist()]
        return np.asarray(table[found][back])

    cuts = None if keys.dtype.kind == "O" else keys.astype(np.float64)
    return each_column("Lookup", [columns], look_up, cuts)


_READERS: dict[str, Callable[[list[Column], list[Array], Options], Columns]] = {
    "ArrayFeatureExtractor": _pick,
    "Binarizer": _binarizer,
    "Cast": _cast,
    "CategoryMapper": _category_mapper,
    "Clip": _clip,
    "Flatten": _flatten,
    "Gather": _gather,
    "Imputer": _imputer,
    "LabelEncoder": _label_encoder,
    "OneHotEncoder": _one_hot,
    "Reshape": _reshape,
    "Scaler": _scaler,
    "Slice": _slice,
    "Squeeze": lambda columns, constants, options: columns,
    "Unsqueeze": lambda columns, constants, options: columns,
}
