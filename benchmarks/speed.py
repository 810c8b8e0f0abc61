"""Times tfssl and other implementations, and writes the tables of docs/performance.md.

    python benchmarks/speed.py DATA_DIRECTORY PYTORCH_PYTHON [SUITE ...]

DATA_DIRECTORY contains cifar10.npz, cifar100.npz, fashion_mnist.npz and flowers/. Only the tables of the named suites
are replaced.
"""

import argparse
import contextlib
import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import timing
from speed_cases import SUITES, BenchmarkContext, BenchmarkSuite
from timing import BenchmarkProcess

PAGE_PATH = Path(__file__).parent.parent / "docs/performance.md"


class AccuracyTarget(NamedTuple):
    file_name: str
    labels_per_class: int
    accuracy: float
    semilearn_methods: tuple[str, ...]


ACCURACY_TARGETS = {
    "Fashion-MNIST, 100 labels, 75%": AccuracyTarget("fashion_mnist.npz", 10, 0.75, ("freematch", "uda")),
    "Fashion-MNIST, 100 labels, 80%": AccuracyTarget("fashion_mnist.npz", 10, 0.80, ("freematch", "uda")),
    "CIFAR-10, 1,000 labels, 58%": AccuracyTarget("cifar10.npz", 100, 0.58, ("freematch", "supervised")),
}


def run_suite(suite: BenchmarkSuite, context: BenchmarkContext) -> Iterator[str]:
    """Yields the lines of the suite's Markdown table. A baseline has one ratio for each tfssl variant."""
    yield f"| {suite.title} | Implementation | Milliseconds | Peak GB | Ratio to tfssl |"
    yield "|---|---|---|---|---|"
    for case in suite.generate_cases(context):
        variants = {f"tfssl, {name}" if name else "tfssl": process for name, process in case.variants.items()}
        processes = variants | case.baselines
        with contextlib.ExitStack() as stack:
            for process in processes.values():
                stack.enter_context(process)
            for process in processes.values():
                process.read_reply()
            seconds = timing.time_interleaved(processes)
        medians = {name: statistics.median(values) for name, values in seconds.items()}
        for index, (name, values) in enumerate(seconds.items()):
            ratios = [f"{_format_number(medians[name] / medians[variant])}x" for variant in variants]
            low, median, high = (_format_number(1000 * value) for value in (min(values), medians[name], max(values)))
            cells = [
                case.title if index == 0 else "",
                name,
                f"{median} ({low} to {high})",
                f"{processes[name].peak_gigabytes:.1f}",
                ", ".join(ratios) if name in case.baselines else "",
            ]
            yield f"| {' | '.join(cells)} |"


def measure_time_to_accuracy(context: BenchmarkContext) -> Iterator[str]:
    """Lengthens tfssl's run until it reaches the target. semilearn gets 3 times as long, and less if that suffices."""
    yield "| Time to an accuracy, on `small_convnet` | Implementation | Seconds | Accuracy | Peak GB | Ratio to tfssl |"
    yield "|---|---|---|---|---|---|"
    for title, target in ACCURACY_TARGETS.items():
        data = {"path": context.data_directory / target.file_name, "labels_per_class": target.labels_per_class}
        for steps in (round(200 * 1.5**exponent) for exponent in range(12)):
            process = BenchmarkProcess("tfssl_impl.create_accuracy_benchmark", **data)
            tfssl_seconds, accuracy, total_seconds = _run_once(process, steps)
            if accuracy >= target.accuracy:
                break
        yield (
            f"| {title} | tfssl's default, {steps} steps | {tfssl_seconds:.0f} ({total_seconds:.0f}) | {accuracy:.1%} "
            f"| {process.peak_gigabytes:.1f} | |"
        )
        for method in target.semilearn_methods:
            for factor in (3, 2, 1, 0.5):
                process = BenchmarkProcess(
                    "semilearn_impl.create_accuracy_benchmark",
                    context.pytorch_python,
                    method=method,
                    use_bfloat16=timing.has_bfloat16(),
                    **data,
                )
                seconds, accuracy = _run_once(process, round(factor * tfssl_seconds))
                ratio = f"{'at most' if accuracy >= target.accuracy else 'over'} {factor}x"
                peak = f"{process.peak_gigabytes:.1f}"
                yield f"| | semilearn's {method} | {seconds:.0f} | {accuracy:.1%} | {peak} | {ratio} |"
                if accuracy < target.accuracy:
                    break


def _run_once(process: BenchmarkProcess, length: int) -> list[float]:
    with process:
        process.read_reply()
        return process(length)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("pytorch_python")
    parser.add_argument("suites", nargs="*", default=[*SUITES, "accuracy"])
    arguments = parser.parse_args()
    for name in arguments.suites:
        with tempfile.TemporaryDirectory() as work_directory:
            context = BenchmarkContext(arguments.data_directory, arguments.pytorch_python, Path(work_directory))
            lines = measure_time_to_accuracy(context) if name == "accuracy" else run_suite(SUITES[name], context)
            table = "\n".join([*lines, "", f"On {timing.describe_hardware()}."])
        print(table, flush=True)
        pattern = f"(?<=<!-- {name} -->).*?(?=<!-- end -->)"
        before, after = re.split(pattern, PAGE_PATH.read_text(), maxsplit=1, flags=re.DOTALL)
        PAGE_PATH.write_text(f"{before}\n\n{table}\n\n{after}")


if __name__ == "__main__":
    main()
