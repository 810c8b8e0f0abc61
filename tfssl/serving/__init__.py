"""Exports a model as a SavedModel, ONNX or LiteRT file, and runs a SavedModel."""
