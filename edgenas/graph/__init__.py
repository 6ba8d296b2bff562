"""Architectures and their weights as ONNX files."""
