"""An interrupted run resumes, and ends with the weights of an uninterrupted one."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from unittest import mock

import keras

import tfssl
from tests import helpers
from tfssl.storage.run import TrainingRun
from tfssl.training import devices


def load_weights(path):
    return TrainingRun(path).load_classifier().get_weights()


class ResumeTest(helpers.TestCase):
    def setUp(self):
        super().setUp()
        self.root = self.create_temp_directory()
        self.npz = helpers.write_npz(self.root / "data.npz")
        self.directory = TrainingRun(self.root / "run")

    def train(self, method="supervised", output="run", **settings):
        return tfssl.train(method, self.npz, self.root / output, **{"steps": 30, **helpers.TINY, **settings})

    def test_run_with_stages_ends_with_the_same_weights(self):
        settings = {"objectives": {"supervised": {"augment": None}}, "ema": 0.9, "steps": 40, "labels_per_class": 8}
        expected_result = self.train("rotnet", "complete", **settings)
        for step in (11, 21, 31):
            with helpers.raise_after_step(step), self.assertRaises(KeyboardInterrupt):
                self.train("rotnet", **settings)
        self.assertEqual(self.train("rotnet", **settings)["resumed_from_step"], 28)
        tfssl.train(config=self.root / "complete/config.yaml", output=self.root / "repeated", progress=False)
        for name in ("run", "repeated"):
            self.assertAllClose(load_weights(self.root / name), load_weights(self.root / "complete"), rtol=0, atol=0)
            steps = [record["step"] for record in TrainingRun(self.root / name).read_metrics()]
            self.assertEqual(steps, list(range(1, 41)))
        self.assertEqual(self.train("rotnet", "complete", **settings), expected_result)

    def test_sigterm_saves_the_current_step(self):
        with (
            helpers.call_after_step(4, lambda: os.kill(os.getpid(), signal.SIGTERM)),
            self.assertRaisesRegex(KeyboardInterrupt, "saved"),
        ):
            self.train()
        self.assertTrue((self.directory.get_checkpoint_directory("train") / "5.npz").exists())

    def test_only_the_same_run_resumes(self):
        disk_full = OSError(errno.ENOSPC, "No space left on device")
        with helpers.raise_after_step(4, disk_full), self.assertRaisesUserError("disk is full.*resumes"):
            self.train()
        with self.subTest("locked"), self.directory.acquire_lock(), self.assertRaisesUserError("Another process"):
            self.train()
        with self.subTest("other settings"), self.assertRaisesUserError(r"other settings \(seed\)"):
            self.train(seed=1)
        helpers.write_npz(self.npz, count=57)
        with self.subTest("other data"), self.assertRaisesUserError("it had 60 labelled examples and has 57"):
            self.train()

    def test_bfloat16_run_resumes_on_a_cpu_without_it(self):
        with helpers.raise_after_step(25), self.assertRaises(KeyboardInterrupt):
            self.train(precision="mixed_bfloat16")
        with mock.patch.object(devices, "cpu_has_bfloat16", lambda: False):
            self.assertEqual(self.train(precision="mixed_bfloat16", accumulate=2)["resumed_from_step"], 24)

    def test_random_layers_resume_and_stay_out_of_the_export(self):
        layers = [keras.layers.RandomFlip(), keras.layers.Conv2D(4, 3), keras.layers.Dropout(0.5)]
        keras.Sequential([keras.Input((12, 12, 3)), *layers]).save(self.root / "network.keras")
        settings = {"backbone": self.root / "network.keras", "backbone_options": {}, "steps": 10}
        with helpers.raise_after_step(5), self.assertRaises(KeyboardInterrupt):
            self.train(**settings)
        outputs = [self.train(output=name, **settings)["output"] for name in ("run", "complete")]
        self.assertEqual(*(tfssl.predict(f"{output}/saved_model", self.npz) for output in outputs))


class WorkersTest(helpers.TestCase):
    def start_workers(self, arguments):
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            second.bind(("127.0.0.1", 0))
            cluster = {"worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second)]}
        processes = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            process = subprocess.Popen(
                [sys.executable, "-m", "tfssl", "train", *arguments],
                env=os.environ | {"TF_CONFIG": config},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            self.addCleanup(process.kill)
            processes.append(process)
        return processes

    def test_two_killed_and_restarted_workers_match_one_process(self):
        root = self.create_temp_directory()
        helpers.make_backbone().save(root / "network.keras")
        settings = {
            "method": "supervised",
            "data": str(helpers.write_npz(root / "data.npz")),
            "backbone": str(root / "network.keras"),
            "steps": 300,
            "batch_size": 8,
            "augment": {"flip": False, "shift": 0},
            "optimizer": {"name": "sgd", "learning_rate": 0.003},
        }
        (root / "config.yaml").write_text(json.dumps(settings))
        arguments = [f"--config={root}/config.yaml", f"--output={root}/two"]
        processes = self.start_workers(arguments)
        while not list(root.glob("two/checkpoints/train/[0-9]*.npz")):
            self.assertIsNone(processes[0].poll(), processes[0].poll() and processes[0].stdout.read())
            time.sleep(0.01)
        for process in reversed(processes):  # A scheduler kills all workers when it loses one.
            process.kill()
            process.wait()
        for process in self.start_workers(arguments):
            output = process.communicate(timeout=300)[0]
            self.assertEqual(process.returncode, 0, output)

        tfssl.train(config=root / "config.yaml", output=root / "one", progress=False)
        runs = [TrainingRun(root / name) for name in ("one", "two")]
        self.assertBetween(runs[1].read_result()["resumed_from_step"], 30, 299)
        self.assertAllClose(*(load_weights(run.path) for run in runs), atol=1e-4)
        losses = [[[record["step"], record["loss"]] for record in run.read_metrics()] for run in runs]
        self.assertAllClose(*losses, atol=1e-4)
        self.assertLen(list(root.glob("two/tensorboard/*")), 2)
