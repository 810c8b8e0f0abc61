"""The public commands, one module each. The CLI and `tfssl.*` both call these functions."""

from tfssl.runs.comparison import compare
from tfssl.runs.embedding import embed
from tfssl.runs.evaluation import evaluate
from tfssl.runs.exporting import export
from tfssl.runs.prediction import predict
from tfssl.runs.reporting import report
from tfssl.runs.suggestion import suggest
from tfssl.runs.training import train
from tfssl.runs.transfer_learning import transfer

__all__ = ["compare", "embed", "evaluate", "export", "predict", "report", "suggest", "train", "transfer"]
