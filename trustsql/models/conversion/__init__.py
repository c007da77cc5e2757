"""Converts a fitted estimator to one ONNX graph that computes in double precision."""
