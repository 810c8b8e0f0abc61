"""The steps of a training run: loading its inputs, training its stages, and exporting and evaluating the model."""
