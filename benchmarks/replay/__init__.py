"""Runs tfssl's compiled training step on an accelerator that has JAX but no TensorFlow. See README.md."""
