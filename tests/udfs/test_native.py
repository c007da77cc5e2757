"""Code that llvmlite compiles is kept on disk, and a graph is read as the onnx package reads it."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from trustsql.udfs.graph import protos
from trustsql.udfs.vectors import native


def add_up(emit, values, count, total):
    with emit.loop(0, count) as at:
        emit.add_into(emit.item(values, at), total)


def summed(dtype=np.float64):
    total = np.zeros(1, dtype)
    native(add_up)(np.arange(5, dtype=dtype), 4, total)
    return total[0]


def test_kept_code_is_reused_and_replaced_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert summed() == 6
    (file,) = tmp_path.iterdir()
    whole, written = file.read_bytes(), file.stat().st_mtime_ns
    assert (summed(), file.stat().st_mtime_ns) == (6, written)
    file.write_bytes(whole[:-50])
    assert (summed(), file.read_bytes()) == (6, whole)
    assert (summed(np.float32), len(list(tmp_path.iterdir()))) == (6, 2)


def test_code_imported_before_an_upgrade_is_kept_under_the_old_name(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    summed()
    imported_earlier = native(add_up)
    monkeypatch.setattr("trustsql.udfs.native.source_digest", lambda _: "upgraded")
    imported_earlier(np.arange(5.0), 4, np.zeros(1))
    assert len(list(tmp_path.iterdir())) == 1


def test_it_runs_where_nothing_can_be_kept(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "folder"))
    assert summed() == 6


def test_an_array_with_gaps_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with pytest.raises(ValueError, match="contiguous"):
        native(add_up)(np.arange(8.0)[::2], 4, np.zeros(1))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "O"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_tensors_are_read_and_written_as_onnx_does(dtype, shape):
    values = np.full(shape, "é" if dtype == "O" else 1, dtype)
    tensor = numpy_helper.from_array(values, "t")
    assert protos.from_array(values, "t") == tensor
    listed = helper.make_tensor("t", tensor.data_type, shape, values.ravel().tolist())
    for each in (tensor, listed):
        np.testing.assert_array_equal(protos.to_array(each), values, strict=True)


@pytest.mark.parametrize("value", [1, 0.1, "a", [1, 2], [0.1], ["a"], onnx.GraphProto(name="g")])
def test_attributes_are_read_as_onnx_does(value):
    attribute = helper.make_attribute("a", value)
    assert protos.attribute_value(attribute) == helper.get_attribute_value(attribute)
