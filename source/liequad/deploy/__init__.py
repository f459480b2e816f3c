"""A trained policy as a whole controller, in ONNX and in C."""
