"""Shared by all models: cross-validation, conformal intervals, search, ONNX and model files."""
