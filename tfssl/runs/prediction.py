"""`tfssl.predict`: a finished run's labels for new examples."""

from collections.abc import Iterator, Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from tfssl import files
from tfssl.data import decoding
from tfssl.data.readers import dispatch
from tfssl.data.source import RawExamples, TableOptions
from tfssl.errors import UserError
from tfssl.serving.export_spec import compute_probabilities
from tfssl.serving.prototypes import Prototypes
from tfssl.serving.saved_model import Predictor
from tfssl.settings import translate_validation_errors
from tfssl.storage.run import open_run
from tfssl.voc import inference
from tfssl.voc.base import PredictionRow


class Prediction(TypedDict):
    """The prediction for one example. An unreadable image or an empty text has only its `id`."""

    id: str | int
    label: NotRequired[str]
    confidence: NotRequired[float]
    ood_score: NotRequired[float]
    probabilities: NotRequired[dict[str, float]]


class PredictionStream:
    """Validates the arguments of `predict`, and then yields its predictions one at a time, in constant memory.

    Attributes:
        class_names: The classes that are predicted.
        task_predictions: For a transfer run, all predictions, which have keys of their own. Otherwise `None`.
    """

    def __init__(
        self,
        run: files.PathLike,
        data: Any,
        support: Any = None,
        min_confidence: float | None = None,
        masks: files.PathLike | None = None,
        include_probabilities: bool = True,
        **table_options: Any,
    ) -> None:
        if not 0 <= (min_confidence or 0) <= 1:
            raise UserError(f"`min_confidence` must be between 0 and 1, but is {min_confidence}.")
        with translate_validation_errors():
            table = TableOptions(**table_options)
        opened_run = open_run(run)
        self.task_predictions: list[PredictionRow] | None = None
        if opened_run.task and support is None:
            mask_directory = None if masks is None else files.validate_output_path(masks, [data, run], "masks")
            self.class_names = opened_run.any_predictor.class_names
            self.task_predictions = inference.predict_task(
                opened_run.any_predictor, data, min_confidence, mask_directory, table
            )
            return
        if masks:
            raise UserError(f"`masks` applies to a segmentation, but {run} is not one. Omit it.")
        self._examples: RawExamples = dispatch.read_queries(data, table=table)
        self._min_confidence = min_confidence or 0
        self._include_probabilities = include_probabilities
        if support is None:
            if not opened_run.class_names:
                raise UserError(f"{run} is a feature extractor and has no classes. Pass examples of each as `support`.")
            self._predictor = opened_run.any_predictor
            self._prototypes = None
        else:
            self._predictor = opened_run.predictor
            self._prototypes = compute_prototypes(self._predictor, support, table)
        self.class_names = (self._prototypes or self._predictor).class_names

    def __iter__(self) -> Iterator[Prediction]:
        if self.task_predictions is not None:
            yield from cast(list[Prediction], self.task_predictions)
            return
        predictor = self._predictor
        failed_ids: list[Any] = []
        for chunk in decoding.stream_examples(
            self._examples, predictor.input_shape, preprocessing=predictor.preprocessing
        ):
            outputs = predictor(chunk.inputs)
            if self._prototypes:
                logits = self._prototypes.compute_logits(outputs["embedding"])
                outputs = compute_probabilities(outputs | {"logits": logits})
            if predictor.input_shape:
                failed_ids += chunk.ids[~chunk.usable].tolist()
                decoding.validate_failure_count(failed_ids, len(self._examples.ids))
            yield from self._format_chunk(chunk.ids.tolist(), chunk.usable, outputs)

    def _format_chunk(self, ids: Sequence[Any], usable: np.ndarray, outputs: dict[str, Any]) -> Iterator[Prediction]:
        all_probabilities = np.asarray(outputs["probabilities"])
        ood_scores = np.asarray(outputs["ood_score"]).tolist()
        for index, example_id in enumerate(ids):
            if not usable[index]:
                yield Prediction(id=example_id)
                continue
            probabilities = all_probabilities[index]
            confidence = float(probabilities.max())
            label = self.class_names[probabilities.argmax()] if confidence >= self._min_confidence else ""
            prediction = Prediction(id=example_id, label=label, confidence=confidence, ood_score=ood_scores[index])
            if self._include_probabilities:
                prediction["probabilities"] = dict(zip(self.class_names, probabilities.tolist(), strict=True))
            yield prediction


def predict(
    run: files.PathLike,
    data: Any,
    support: Any = None,
    min_confidence: float | None = None,
    masks: files.PathLike | None = None,
    **table_options: Any,
) -> list[Prediction]:
    """Classifies examples, as `tfssl predict` does.

    Args:
        run: A run directory or a SavedModel.
        data: Any source that `load_data` accepts, or one image file.
        support: Labelled examples of any classes. The model then classifies into those classes, without training.
        min_confidence: The confidence below which the label is left empty.
        masks: For a segmentation, a new directory for the predicted masks.
        **table_options: The column names and encoding of a table, as for `load_data`.

    Returns:
        One prediction for each example, in order. A transfer run has one for each class or object that it finds.

    Raises:
        UserError: If the model has no classes and there is no `support`, or the data is invalid.
    """
    return list(PredictionStream(run, data, support, min_confidence, masks, **table_options))


def compute_prototypes(predictor: Predictor, support: Any, table: TableOptions) -> Prototypes:
    """Returns the mean embedding of each class of the labelled source `support`."""
    examples, class_names = decoding.load_support(
        support, predictor.input_shape, preprocessing=predictor.preprocessing, table=table
    )
    embeddings = predictor(examples.inputs)["embedding"]
    return Prototypes.from_embeddings(embeddings, examples.labels, class_names, predictor.similarity)
