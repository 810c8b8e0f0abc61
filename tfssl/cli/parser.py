"""The commands and their flags. A flag has the name of the Python argument that it sets."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

import yaml
from absl.flags import argparse_flags

from tfssl import safe_yaml


def _split_list(text: str) -> list[str]:
    return text.split(",")


_SOURCE_HELP = "demo, a directory, a table, an .npz or tfds:NAME"
TRAIN_FLAGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "config": (str, "a YAML file of settings, which the other flags override"),
    "method": (str, "see `tfssl list`; join several with + (default: depends on the data)"),
    "data": (str, f"{_SOURCE_HELP} (default: demo)"),
    "unlabeled": (str, "more examples, without labels"),
    "val": (str, "validation data"),
    "test": (str, "test data (default: the data's own, or else 20%% of the labels)"),
    "more_labels": (_split_list, "A,B,...: more labelled tables, such as those of `tfssl suggest`"),
    "labels_per_class": (int, "keep this many labels of each class; the other examples become unlabelled"),
    "backbone": (str, "a name, hf://OWNER/MODEL, a .keras file or a run (default: depends on the data and budget)"),
    "image_size": (int, "resize images to a square of this side"),
    "steps": (int, "training steps, over all stages"),
    "minutes": (float, "wall-clock time, instead of --steps"),
    "seed": (int, "for the weights, the batches and the choice of labels (default: 0)"),
    "output": (str, "the run directory (default: a new one in runs/)"),
}
TABLE_FLAGS = {
    "label_column": "the column of class names",
    "text_column": "the column of texts",
    "file_column": "the column of file paths",
    "id_column": "the column that identifies an example in outputs",
    "group_column": "the column whose equal values stay in one split",
    "encoding": "the encoding of tables and .txt files, such as cp1252 or utf-16 (default: UTF-8)",
    "no_label": "A,B,...: the labels that mean unlabelled, beside an empty one (default: -1, nan, n/a, ? and the like)",
}


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """Parses a command line, whose first element is the program's name."""
    parser = argparse_flags.ArgumentParser(prog="tfssl", description="More accuracy out of few labels.")
    subparsers = parser.add_subparsers(dest="command", required=True, parser_class=argparse.ArgumentParser)
    for name, define_flags in _COMMANDS.items():
        summary = define_flags.__doc__
        define_flags(subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser.parse_args(argv[1:])


def _define_train(parser: argparse.ArgumentParser) -> None:
    """Train, evaluate and export. With no flags: UDA on the demo data."""
    _add_train_flags(parser, TRAIN_FLAGS)
    _add_set_flag(parser)
    _add_table_flags(parser)


def _define_compare(parser: argparse.ArgumentParser) -> None:
    """Say whether methods beat the labels alone, within one budget."""
    parser.add_argument("--methods", type=_split_list, help="A,B,... (default: depends on the data)")
    parser.add_argument("--seeds", type=int, help="how many times to train each model (default: 1)")
    _add_train_flags(parser, [name for name in TRAIN_FLAGS if name != "method"])
    _add_set_flag(parser)
    _add_table_flags(parser)


def _define_check(parser: argparse.ArgumentParser) -> None:
    """Show what the data contains and what is wrong with it. Trains nothing."""
    _add_train_flags(parser, ["data", "unlabeled", "val", "test", "more_labels", "image_size"])
    _add_table_flags(parser)


def _define_evaluate(parser: argparse.ArgumentParser) -> None:
    """Evaluate a run, and print one JSON object."""
    _add_run_argument(parser)
    parser.add_argument("--data", help=f"{_SOURCE_HELP} (default: the run's test set)")
    parser.add_argument("--protocol", help="see `tfssl list` (default: accuracy)")
    _add_set_flag(parser)
    _add_table_flags(parser)


def _define_paraphrase(parser: argparse.ArgumentParser) -> None:
    """Back-translate texts, for UDA to train on."""
    parser.add_argument("--data", required=True, help="a table or a directory of texts")
    parser.add_argument("--output", help="a CSV file, which is resumed if it exists (default: only a preview)")
    parser.add_argument("--temperature", type=float, help="higher is more varied (default: 0.8)")
    parser.add_argument("--preview", type=int, help="how many paraphrases to show (default: 5)")
    _add_set_flag(parser)
    _add_table_flags(parser)


def _define_transfer(parser: argparse.ArgumentParser) -> None:
    """Train a run's backbone on a data set in PASCAL VOC's layout."""
    _add_run_argument(parser)
    parser.add_argument("--data", required=True, help="a directory with JPEGImages, or tfds:voc")
    parser.add_argument("--task", help="classification (default), detection or segmentation")
    parser.add_argument("--image_size", type=int, help="the longer side (default: 160, and 512 on a GPU)")
    _add_train_flags(parser, ["steps", "seed", "output"])
    _add_set_flag(parser)


def _define_predict(parser: argparse.ArgumentParser) -> None:
    """Classify images or texts, and write a table."""
    _add_run_argument(parser)
    parser.add_argument("--data", required=True, help=f"{_SOURCE_HELP}, or one image")
    parser.add_argument("--output", help="a table, in the format of its suffix (default: CSV on standard output)")
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument("--ood_score", action="store_true", help="add a column that is low for outliers")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--min_confidence", type=float, help="leave the label empty below this value in 0..1")
    parser.add_argument("--masks", metavar="DIRECTORY", help="where a segmentation writes its masks")
    _add_support_flag(parser)
    _add_table_flags(parser)


def _define_suggest(parser: argparse.ArgumentParser) -> None:
    """Select the examples to label next, and list labels that look wrong."""
    parser.add_argument("run", metavar="RUN", nargs="?", help="a run to select with (default: a pretrained encoder)")
    parser.add_argument("--data", required=True, help="a directory or a table, with unlabelled examples")
    parser.add_argument("--count", type=int, help="how many examples to select (default: 50)")
    parser.add_argument("--output", help="a table, with a contact sheet beside it (default: CSV on standard output)")
    _add_train_flags(parser, ["backbone", "image_size"])
    _add_table_flags(parser)


def _define_embed(parser: argparse.ArgumentParser) -> None:
    """Write one feature vector for each example."""
    parser.add_argument("model", metavar="MODEL", help="a run, or a pretrained model such as hf://OWNER/MODEL")
    parser.add_argument("--data", required=True, help=_SOURCE_HELP)
    parser.add_argument("--output", required=True, help="a new .npz file, for the arrays ids and embeddings")
    _add_train_flags(parser, ["image_size"])
    _add_table_flags(parser)


def _define_label(parser: argparse.ArgumentParser) -> None:
    """Serve a local page on which to label the most useful examples."""
    parser.add_argument("--data", required=True, help="a directory or a table, with unlabelled examples")
    parser.add_argument("--output", required=True, help="a CSV file of labels, which is resumed if it exists")
    parser.add_argument("--classes", help="A,B,...: the classes to start with; the page can add more")
    parser.add_argument("--port", type=int, help="the port on 127.0.0.1 (default: a free one)")
    parser.add_argument("--random_fraction", type=float, help="the part that is drawn at random, to estimate accuracy")
    _add_train_flags(parser, ["backbone", "image_size", "seed"])
    _add_table_flags(parser)


def _define_export(parser: argparse.ArgumentParser) -> None:
    """Export a run's model, and verify the export against it."""
    _add_run_argument(parser)
    parser.add_argument("--output", required=True, help="a new directory, .tflite file or .onnx file")
    parser.add_argument("--format", help="saved_model, litert or onnx (default: follows the suffix of --output)")
    parser.add_argument(
        "--int8",
        nargs="?",
        const=True,
        default=False,
        metavar="DATA",
        help="quantise a litert or onnx export with these typical inputs (default: the run's training examples)",
    )
    _add_support_flag(parser)
    _add_table_flags(parser)


def _define_report(parser: argparse.ArgumentParser) -> None:
    """Write a run's report.html again, to add another run or outliers."""
    _add_run_argument(parser)
    parser.add_argument("--beside", metavar="RUN", help="another run, to draw beside this one")
    parser.add_argument("--outliers", help="examples of none of the classes, to mark in the t-SNE")


def _define_list(parser: argparse.ArgumentParser) -> None:
    """Show the methods, objectives, backbones, protocols and trained models."""


_COMMANDS: dict[str, Callable[[argparse.ArgumentParser], None]] = {
    "check": _define_check,
    "embed": _define_embed,
    "suggest": _define_suggest,
    "label": _define_label,
    "train": _define_train,
    "compare": _define_compare,
    "evaluate": _define_evaluate,
    "predict": _define_predict,
    "export": _define_export,
    "report": _define_report,
    "transfer": _define_transfer,
    "paraphrase": _define_paraphrase,
    "list": _define_list,
}


def _add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory or, where that is enough, a SavedModel")


def _add_support_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--support", help="one or more labelled examples of each class to classify into")


def _add_train_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        value_type, description = TRAIN_FLAGS[name]
        parser.add_argument(f"--{name}", type=value_type, help=description)


def _add_table_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables", "Columns with common names are found without these flags.")
    for name, description in TABLE_FLAGS.items():
        group.add_argument(f"--{name}", help=description)


def _add_set_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], type=_parse_setting, metavar="DOTTED.KEY=VALUE", help="any other setting"
    )


def _parse_setting(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as optimizer.name=sgd")
    try:
        return key, safe_yaml.load(value)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"the value in {text!r} is not valid YAML: {error}") from None
