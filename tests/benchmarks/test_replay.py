"""The replay tool reproduces `tfssl.train`, here on JAX's CPU backend."""

import numpy as np
import pytest

import tfssl
from benchmarks.replay import executor, lower, program, restore
from tests import helpers
from tfssl.storage.run import open_run

# Two stages on episodes. The second has a frozen teacher, inherits a head and keeps its best EMA weights.
RECIPE = {
    "data": "data.npz",
    "method": "css",
    "steps": 8,
    "precision": "float32",
    "backbone": "small_convnet",
    "backbone_options": {"width": 2, "depth": 1},
    "classes": {"validation": ["2", "3"], "novel": ["4", "5"]},
    "episodes": {"way": 2, "shot": 1, "query": 2},
    "optimizer": {"name": "sgd"},
    "ema": 0.5,
    "validations": 2,
    "objectives": {"prototype": {"projection": 4}},
    "stages": {"pretrain": {"share": 1}, "self_supervised": False, "meta": {"share": 1}},
}


def test_replayed_run_has_the_weights_and_scores_of_a_trained_run(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=helpers.make_noise(60, 8, 8, 3), y_train=np.arange(60) % 6)
    program.write_archive(tmp_path / "program.npz", lower.lower_recipe("css", RECIPE, tmp_path, {}, exact_weights=True))
    lowered = program.read_archive(tmp_path / "program.npz")
    stages = [executor.CompiledStage(stage, tmp_path) for stage in lowered["stages"]]
    replayed = executor.train_program(lowered, stages, seed=0)
    actual = restore.restore_run(replayed, tmp_path, tmp_path / "replayed")

    settings = lowered["config"] | {"data": tmp_path / "data.npz"}
    expected = tfssl.train(output=tmp_path / "trained", progress=False, **settings)

    assert actual["resumed_from_step"] == 8
    weights = [open_run(result["output"]).load_classifier().get_weights() for result in (actual, expected)]
    for actual_weight, expected_weight in zip(*weights, strict=True):
        np.testing.assert_allclose(actual_weight, expected_weight, atol=1e-4)
    scores = replayed["stages"][-1]["scores"]
    assert scores["validation"] == pytest.approx(expected["metrics"]["val_accuracy"], abs=1e-3)
    assert scores["1_shot"] == pytest.approx(expected["metrics"]["fewshot"]["accuracy"], abs=1e-3)


def test_random_initial_values_are_redrawn_from_their_distribution():
    value = np.random.default_rng(0).uniform(-2, 2, (2, 10_000)).astype(np.float32)
    is_random = np.broadcast_to([[True], [False]], value.shape)
    spec = lower.InitialValueTracker().describe_value(value, is_random)
    first, second = (np.asarray(executor.create_state([spec], seed)[0]) for seed in (0, 1))
    np.testing.assert_array_equal(first[1], value[1])
    np.testing.assert_allclose(np.quantile(first[0], [0, 0.25, 0.5, 1]), [-2, -1, 0, 2], atol=0.1)
    assert abs(np.corrcoef(first[0], second[0])[0, 1]) < 0.05
