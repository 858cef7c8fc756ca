"""Export of a fitted model as one ONNX graph."""
