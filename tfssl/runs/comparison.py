"""`tfssl.compare`: whether methods beat training on the labels alone."""

import time
from collections.abc import Sequence
from typing import Any, cast

from tfssl import files
from tfssl.config.loader import load_user_config
from tfssl.engine import source_loading
from tfssl.engine.comparisons import BASELINES, HeadComparison, StepComparison
from tfssl.errors import UserError
from tfssl.methods.frozen import FEATURE_PROPAGATION, HEAD_METHODS
from tfssl.methods.run_info import DeviceInfo
from tfssl.report import html
from tfssl.runs.training import connect_workers
from tfssl.storage.comparison_directory import ComparisonDirectory
from tfssl.storage.json_files import FORMAT
from tfssl.storage.results import ComparisonResult
from tfssl.storage.run_directory import create_unique_directory
from tfssl.training import distribute


def compare(
    data: Any = None,
    methods: Sequence[str] | None = None,
    output: files.PathLike | None = None,
    *,
    seeds: int = 1,
    config: files.PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> ComparisonResult:
    """Trains methods and labels-only baselines on the same splits and backbone, as `tfssl compare` does.

    Repeating the call resumes an unfinished comparison.

    Args:
        data: Any source that `load_data` accepts, or the `Data` that it returns.
        methods: The methods to compare with the baselines. The default depends on the data.
        output: The comparison's directory. The default is a new one in runs/.
        seeds: How many times each model is trained.
        config: A YAML file of settings, which the other arguments override.
        progress: Whether to show progress bars.
        **settings: As for `train`. `steps` and `minutes` are totals over all models.

    Returns:
        The content of comparison.json, with its directory as `output`.

    Raises:
        UserError: If the budget or the test set is too small, or a setting is invalid. Nothing is trained then.
    """
    start_time = time.monotonic()
    if "method" in settings:
        raise UserError("`method` does not apply to a comparison. Pass `methods=A,B`.")
    if not isinstance(seeds, int) or seeds < 1:
        raise UserError(f"`seeds` must be a positive integer, but is {seeds!r}.")
    output_path = connect_workers(output)
    stored_plan = ComparisonDirectory(output_path).read_plan() if output_path else None
    overrides = dict(settings) if data is None else settings | {"data": data}
    uses_heads = not set(HEAD_METHODS).isdisjoint(methods or ())
    if uses_heads and not set(HEAD_METHODS).issuperset(methods or ()):
        raise UserError(f"`methods` mixes {FEATURE_PROPAGATION} with methods that train by steps. Compare them apart.")
    if methods:
        overrides["method"] = FEATURE_PROPAGATION if uses_heads else BASELINES[0]
    user_config = load_user_config(config, overrides)
    loaded = source_loading.load_new_sources(user_config, DeviceInfo.from_runtime(), progress)
    comparison_class = HeadComparison if loaded.encoder else StepComparison
    comparison = comparison_class(loaded, config, overrides, methods, seeds, progress)
    plan = {"methods": comparison.methods, "seeds": seeds, "folds": comparison.fold_count}
    if stored_plan and not plan.items() <= stored_plan.items():
        raise UserError(f"{output_path} holds another comparison. Repeat its command, or choose another `output`.")

    directory = ComparisonDirectory(output_path or create_unique_directory("compare"))
    distribute.broadcast_from_chief(0, distribute.get_strategy())
    if distribute.is_chief() and not stored_plan:
        directory.write_plan(plan)
    summary = comparison.train_models(directory.path)
    details = {"seeds": seeds, "folds": comparison.fold_count, "seconds": round(time.monotonic() - start_time, 1)}
    result = cast(ComparisonResult, {"format": FORMAT, **summary, **details})
    if distribute.is_chief():
        html.write_page(directory.report_path, "comparison.html", **result)
        directory.write_result(result)
    return {**result, "output": str(directory.path)}
