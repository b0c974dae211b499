"""Give a forest other forms: a summary to read, and an ONNX model to serve."""
