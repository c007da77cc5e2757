"""The usual ways to get predictions and reasons, each at its best."""

import numpy as np
import onnx.utils
import onnxruntime
import pandas as pd

from benchmarks.harness import timed


def top_reasons(probabilities, at_typical):
    """Each row's three largest effects, from the probabilities with each feature replaced."""
    rows, given = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    effects = np.column_stack(
        [probabilities[rows, given] - each[rows, given] for each in at_typical]
    )
    order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :3]
    return probabilities[:, 1], np.take_along_axis(effects, order, axis=1)


def scikit_learn_per_feature(pipeline, frame, typical):
    def column(name, value):
        dtype = frame[name].dtype
        return pd.Series(value, frame.index, dtype) if dtype == "category" else value

    replaced = (
        pipeline.predict_proba(frame.assign(**{name: column(name, value)}))
        for name, value in typical.items()
    )
    return top_reasons(pipeline.predict_proba(frame), replaced)


def encoded_session(graph):
    """onnxruntime on all cores, from the encoded matrix on."""
    model = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(graph))
    trees = next(node for node in model.graph.node if node.op_type == "TreeEnsemble")
    extractor = onnx.utils.Extractor(model)
    encoder = extractor.extract_model([each.name for each in model.graph.input], [trees.input[0]])
    rest = extractor.extract_model([trees.input[0]], [model.graph.output[-1].name])
    return [onnxruntime.InferenceSession(part.SerializeToString()) for part in (encoder, rest)]


def onnxruntime_per_feature(graph, frame, typical):
    """The seconds taken and the answers. Encoding is done beforehand, and is not timed."""
    encoder, session = encoded_session(graph)

    def encode(rows):
        return encoder.run(None, {name: rows[[name]].to_numpy() for name in rows})[0]

    matrix, sample = encode(frame), frame[:1_000]
    changed = [encode(sample.assign(**{name: value})) for name, value in typical.items()]
    owned = [np.flatnonzero((each != matrix[:1_000]).any(axis=0)) for each in changed]

    def predict():
        return session.run(None, {session.get_inputs()[0].name: matrix})[0]

    def replaced():
        for columns, values in zip(owned, changed, strict=True):
            kept = matrix[:, columns]
            matrix[:, columns] = values[0, columns]
            yield predict()
            matrix[:, columns] = kept

    return timed(lambda: top_reasons(predict(), replaced()))


def round_trip(connection, pipeline):
    frame = connection.sql("from batch").df()
    frame["probability"] = pipeline.predict_proba(frame)[:, 1]
    connection.from_df(frame).create("written")


def copy(connection):
    connection.execute("create table written as from batch")


def require_equal(connection, answers, tolerance=1e-9):
    """Check the first rows of the table `scored` against a peer's answers."""
    positive, effects = answers
    ours = connection.sql("from scored").limit(len(positive)).df()
    np.testing.assert_allclose(ours["positive_probability"], positive, atol=tolerance)
    ours = ours[["reason_1_effect", "reason_2_effect", "reason_3_effect"]].fillna(0)
    # By size, since a peer's rounding noise orders a tie of opposite signs either way.
    np.testing.assert_allclose(ours.abs(), np.abs(effects), atol=tolerance)
