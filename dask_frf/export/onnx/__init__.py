"""Convert a forest to ONNX."""
