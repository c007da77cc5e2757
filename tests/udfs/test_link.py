import numpy as np
import onnx.parser
import pytest

from trustsql.udfs.link import ChainLink, GeneralLink, read_link


def link_of(nodes):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]>
        link (double[N, 1] x) => (double[N, 1] y) <double[1] c = {{-2.5}}> {{ {nodes} }}
    """)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(x)",
        "a = Add(c, x) y = Mul(a, c)",
        "a = Sub(x, c) y = Sigmoid(a)",
        "a = Sub(c, x) b = Exp(a) y = Add(b, c)",
        "a = Mul(c, x) b = Sigmoid(a) y = Div(b, c)",
    ],
)
def test_a_chain_of_steps_equals_onnxruntime(nodes):
    margins = np.random.default_rng(0).normal(size=(3, 50))
    ours, theirs = read_link(link_of(nodes), [1]), GeneralLink(link_of(nodes), [1])
    expected = np.hstack([theirs(each[None]) for each in margins]).T
    assert isinstance(ours, ChainLink)
    outputs, effects = ours.contrast(margins)
    np.testing.assert_allclose(outputs[:, 0], expected[-1], atol=1e-13)
    np.testing.assert_allclose(effects[0], expected[-1] - expected[:-1], atol=1e-13)


@pytest.mark.parametrize("nodes", ["y = Div(c, x)", "y = Mul(x, x)", "y = Abs(x)"])
def test_a_step_that_both_rises_and_falls_is_left_to_onnxruntime(nodes):
    assert isinstance(read_link(link_of(nodes), [1]), GeneralLink)
