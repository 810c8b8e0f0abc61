"""The base class of the protocols, and the context that loads their data."""

import abc
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from tfssl.data import Data, Examples, lazy_images, load_queries, split_loading
from tfssl.data.decoding import DecodedExamples
from tfssl.data.examples import Inputs
from tfssl.data.source import TableOptions
from tfssl.errors import UserError
from tfssl.serving.saved_model import Predictor
from tfssl.settings import Settings
from tfssl.storage.run import Run


class EvaluationSplit(NamedTuple):
    """Labelled examples of a run's classes.

    Attributes:
        examples: The examples, with the run's class indices.
        ids: The file name or id of each example, if they were read from a source.
        unknown_class_count: The number of examples of the source that were skipped because the run lacks their class.
    """

    examples: Examples
    ids: np.ndarray | None
    unknown_class_count: int


@dataclass(frozen=True)
class EvaluationContext:
    """A run and the data to evaluate it on.

    Attributes:
        run: The run.
        source: Any source that `load_data` accepts, or `None` for the run's own data.
        table: How to read a source that is a table.
    """

    run: Run
    source: Any = None
    table: TableOptions | None = None

    def get_classifier_predictor(self) -> Predictor:
        """Returns the run's predictor.

        Raises:
            UserError: If the run is a feature extractor.
        """
        if not self.run.predictor.class_names:
            raise UserError(
                f"{self.run.path} is a feature extractor and has no classes. Evaluate it with `protocol=probe` or "
                "`protocol=knn`, or train a classifier with this run as its backbone."
            )
        return self.run.predictor

    def load_test_split(self) -> EvaluationSplit:
        """Loads the labelled examples of `source` whose classes the run has, or else the run's test set."""
        class_names = self.get_classifier_predictor().class_names
        if self.source is None:
            return EvaluationSplit(self.run.load_test_set(), None, 0)
        queries = self._load_queries(self.source, labeled=True)
        queries = queries.take(queries.usable)
        known = split_loading.remove_unknown_classes(queries, class_names, "data")
        unknown_class_count = len(queries.ids) - len(known.ids)
        return EvaluationSplit(
            known.get_labeled_examples(class_names), known.ids[known.is_labeled], unknown_class_count
        )

    def load_test_set(self) -> Examples:
        """Returns the examples of `load_test_split`."""
        return self.load_test_split().examples

    def load_unseen_examples(self) -> tuple[Examples, list[str]]:
        """Loads the examples and class names of `source`, else of the run's novel classes, else of its test set."""
        if self.source is not None:
            queries = self._load_queries(self.source, labeled=True)
            return queries.get_labeled_examples(queries.class_names), queries.class_names
        novel_names = self.run.get_novel_classes()
        if novel_names:
            data = self.run.load_training_data()
            return data.select_classes(novel_names, "labeled", "val", "test"), data.class_names
        return self.run.load_test_set(), self.run.predictor.class_names

    def load_training_data(self) -> Data:
        """Loads `source` with the run's image shape and preprocessing, or else the run's own data."""
        return self.run.load_training_data(self.source, self.table)

    def load_labeled_data(self, split: Literal["val", "test"]) -> tuple[Data, Examples]:
        """Returns the data to fit a probe on, and the examples of `split` to evaluate it on.

        Raises:
            UserError: If either has no labelled example.
        """
        data = self.load_training_data()
        if not data.counts["labeled"] or not data.counts[split]:
            raise UserError(f"This protocol needs labelled training and {split} images. Set `data` to such a source.")
        return data, getattr(data, split)

    def load_inputs(self, source: Any) -> Inputs:
        """Loads the readable images or the texts of any `source`, as the run's model takes them."""
        queries = self._load_queries(source)
        return lazy_images.materialize_if_small(queries.inputs[queries.usable])

    def _load_queries(self, source: Any, labeled: bool = False) -> DecodedExamples:
        predictor = self.run.predictor
        return load_queries(
            source, predictor.input_shape, labeled=labeled, preprocessing=predictor.preprocessing, table=self.table
        )


class EvaluationProtocol(Settings):
    """A way to evaluate a run. The fields of a subclass are its options.

    Attributes:
        needs_pixels: Whether the protocol applies to image models only.
    """

    needs_pixels: ClassVar[bool] = False

    @abc.abstractmethod
    def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        """Returns the JSON object that `tfssl evaluate` prints."""
