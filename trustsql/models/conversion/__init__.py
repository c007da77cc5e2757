"""Turns a fitted estimator into one ONNX graph that computes in doubles, and checks it."""
