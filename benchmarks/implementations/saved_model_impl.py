"""The latency of a SavedModel in a process that imports only TensorFlow."""

import tensorflow as tf
import worker


def create_serving_benchmark(path, export_path, batch_size):
    model = tf.saved_model.load(export_path)
    (input_spec,) = model.signatures["serving_default"].structured_input_signature[1].values()
    images = tf.constant(worker.load_examples(path, batch_size)[0], input_spec.dtype)

    def serve_batch():
        outputs = model.signatures["serving_default"](images)
        return next(iter(outputs.values())).numpy()

    return worker.create_call_benchmark(serve_batch)


if __name__ == "__main__":
    worker.serve_requests(globals())
