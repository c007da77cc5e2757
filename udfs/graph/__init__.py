"""Reads a stored ONNX graph into the parts that the tuned kernels run."""
