"""Benchmarks of the start-up time of complete processes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import worker

NO_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def create_python_benchmark(arguments):
    return worker.create_call_benchmark(
        lambda: subprocess.run([sys.executable, *arguments], check=True, **NO_OUTPUT), needs_warmup=False
    )


def create_first_step_benchmark():
    """Times the demo up to its first log entry. A run of 50 steps logs every step."""

    def wait_for_first_step():
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-m", "tfssl", "train", "--steps=50", f"--output={directory}"]
            process = subprocess.Popen(command, **NO_OUTPUT)
            metrics_path = Path(directory, "metrics.jsonl")
            while not (metrics_path.exists() and metrics_path.stat().st_size):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} exited with status {process.returncode} before its first step.")
                time.sleep(0.02)
            process.kill()
            process.wait()

    return worker.create_call_benchmark(wait_for_first_step, needs_warmup=False)


if __name__ == "__main__":
    worker.serve_requests(globals())
