"""A forest in other forms: a summary to read, and an ONNX model to serve."""
