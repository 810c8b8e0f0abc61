"""The handler of each command. Results go to standard output, and messages to standard error."""

import argparse
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tfssl import files, runs
from tfssl.backbones import BACKBONES
from tfssl.cli import formatting
from tfssl.data import table_io
from tfssl.data.validation import check
from tfssl.engine import error_handling
from tfssl.errors import UserError
from tfssl.evaluation import PROTOCOLS
from tfssl.labeling import label
from tfssl.methods import METHODS
from tfssl.objectives import OBJECTIVES
from tfssl.paraphrasing import paraphrase
from tfssl.runs.exporting import export_run
from tfssl.runs.prediction import PredictionStream
from tfssl.runs.suggestion import get_contact_sheet_path
from tfssl.storage.run_directory import RunDirectory

_NON_ARGUMENTS = ("command", "set")


def _handle_check(arguments: argparse.Namespace) -> None:
    keywords = _get_keywords(arguments)
    keywords.setdefault("data", None if arguments.unlabeled else "demo")
    _print_lines(formatting.format_check(check(**keywords)))


def _handle_embed(arguments: argparse.Namespace) -> None:
    example_count, feature_count = runs.embed(**_get_keywords(arguments))["embeddings"].shape
    print(f"Wrote {files.expand_path(arguments.output)}: {example_count} embeddings of {feature_count} features.")


def _handle_suggest(arguments: argparse.Namespace) -> None:
    suggestions = runs.suggest(**_get_keywords(arguments))
    for issue in suggestions["label_issues"]:
        print("{id} is labelled {label}, but looks like {predicted_label}.".format(**issue), file=sys.stderr)
    if arguments.output:
        output = files.expand_path(arguments.output)
        print(f"Wrote {output}, and the contact sheet {get_contact_sheet_path(output)}.")
    else:
        table_io.write_csv(sys.stdout, suggestions["table"])


def _handle_label(arguments: argparse.Namespace) -> None:
    summary = label(**_get_keywords(arguments))
    print(f"{summary['label_count']} labels are in {summary['output']}. To train on them:", file=sys.stderr)
    print(summary["train_command"])


def _handle_train(arguments: argparse.Namespace) -> None:
    result = runs.train(**_get_keywords(arguments))
    _print_lines(formatting.format_training_result(result))
    print(f"SavedModel: {RunDirectory(result['output']).saved_model_path}")


def _handle_compare(arguments: argparse.Namespace) -> None:
    _print_lines(formatting.format_comparison(runs.compare(**_get_keywords(arguments))))


def _handle_evaluate(arguments: argparse.Namespace) -> None:
    print(json.dumps(runs.evaluate(**_get_keywords(arguments))))


def _handle_predict(arguments: argparse.Namespace) -> None:
    output = None
    if arguments.output:
        output = files.validate_output_path(arguments.output, [arguments.data, arguments.support])
        table_io.validate_table_path(output)
        if output.exists() and output.stat().st_size and not arguments.overwrite:
            raise UserError(f"--output is {output}, which exists already. Choose another path, or add --overwrite.")
    keywords = _get_keywords(arguments, exclude=("output", "overwrite", "ood_score", "probabilities"))
    stream = PredictionStream(**keywords, include_probabilities=arguments.probabilities)
    columns = ["id", "label", "confidence"]
    if arguments.ood_score:
        columns.append("ood_score")
    if stream.task_predictions:
        columns += [key for key in max(stream.task_predictions, key=len) if key not in columns]
    elif arguments.probabilities:
        columns += [f"p({name})" for name in stream.class_names]
    with error_handling.translate_system_errors():
        table_io.write_table(output, columns, _iter_prediction_rows(stream, columns))


def _iter_prediction_rows(predictions: Iterable[Mapping[str, Any]], columns: list[str]) -> Iterator[list[Any]]:
    for prediction in predictions:
        probabilities = {f"p({name})": value for name, value in prediction.get("probabilities", {}).items()}
        cells = {**prediction, **probabilities}
        yield [cells.get(column) for column in columns]


def _handle_export(arguments: argparse.Namespace) -> None:
    report = export_run(**_get_keywords(arguments))
    _print_lines(formatting.format_export_report(files.expand_path(arguments.output), report))


def _handle_report(arguments: argparse.Namespace) -> None:
    print(runs.report(**_get_keywords(arguments)))


def _handle_transfer(arguments: argparse.Namespace) -> None:
    result = runs.transfer(**_get_keywords(arguments))
    title, key = ("mIoU", "miou") if "miou" in result["metrics"] else ("mAP", "map")
    print(f"{title}: {result['metrics'][key]:.1%} ({result['counts']['test']} test images)")
    print(f"SavedModel: {RunDirectory(result['output']).saved_model_path}")


def _handle_paraphrase(arguments: argparse.Namespace) -> None:
    pairs = paraphrase(**_get_keywords(arguments))
    if arguments.output:
        print(f"Wrote {arguments.output}. Train with --set=paraphrases={arguments.output}")
    else:
        table_io.write_csv(sys.stdout, [("text", "paraphrase"), *pairs])


def _handle_list(arguments: argparse.Namespace) -> None:
    registries: dict[str, Mapping[str, Any]] = {
        "Methods (--method)": {name: method.stages for name, method in METHODS.items()},
        "Objectives (--set=objectives.NAME.OPTION=VALUE)": OBJECTIVES,
        "Backbones (--backbone)": BACKBONES,
        "Protocols (--protocol)": PROTOCOLS,
    }
    for title, registry in registries.items():
        print(title)
        for name, entry in registry.items():
            print(f"  {name:<21}{inspect.cleandoc(entry.__doc__).splitlines()[0]}")
    # The trained models come with a clone, and not with the installed package.
    manifests = [root / "saved_models/manifest.json" for root in (Path(), Path(__file__).parents[2])]
    if manifest := next(filter(Path.exists, manifests), None):
        print(f"Trained models (--backbone={manifest.parent / 'NAME'}, or as RUN)")
        for name, model in json.loads(manifest.read_bytes()).items():
            print(f"  {name:<21}{model['data']}: {model['score']:.1%} {model['metric']}")


HANDLERS: dict[str, Callable[[argparse.Namespace], None]] = {
    "check": _handle_check,
    "embed": _handle_embed,
    "suggest": _handle_suggest,
    "label": _handle_label,
    "train": _handle_train,
    "compare": _handle_compare,
    "evaluate": _handle_evaluate,
    "predict": _handle_predict,
    "export": _handle_export,
    "report": _handle_report,
    "transfer": _handle_transfer,
    "paraphrase": _handle_paraphrase,
    "list": _handle_list,
}


def _get_keywords(arguments: argparse.Namespace, exclude: Iterable[str] = ()) -> dict[str, Any]:
    """Returns the flags that were passed, and the values of --set, as keyword arguments."""
    excluded_names = {*_NON_ARGUMENTS, *exclude}
    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    keywords = {name: value for name, value in flags.items() if name not in excluded_names}
    return keywords | dict(flags.get("set", ()))


def _print_lines(lines: Iterable[str]) -> None:
    print(*lines, sep="\n")
