"""Runs each benchmark in a process of its own, and interleaves their measurements."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

IMPLEMENTATIONS_DIRECTORY = Path(__file__).parent / "implementations"
SECONDS_PER_ROUND = 1.5
CPU_INFO = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
GPU_INFO_PATHS = list(Path("/proc/driver/nvidia").glob("gpus/*/information"))


def has_bfloat16() -> bool:
    return "avx512_bf16" in CPU_INFO or bool(GPU_INFO_PATHS)


def describe_hardware() -> str:
    """Returns the CPU's name, vector extension and usable core count, and the names of the GPUs."""
    match = re.search(r"model name\s*: (.*)", CPU_INFO)
    cpu_name = match[1] if match else platform.processor()
    if "avx512f" in CPU_INFO:
        extension = "AVX-512"
    elif "avx2" in CPU_INFO:
        extension = "AVX2"
    else:
        extension = platform.machine()
    core_count = os.process_cpu_count()
    gpu_names = [re.findall(r"Model:\s*(.*)", path.read_text())[0] for path in GPU_INFO_PATHS]
    return ", ".join([f"{cpu_name} ({extension})", "1 core" if core_count == 1 else f"{core_count} cores", *gpu_names])


class BenchmarkProcess:
    """A benchmark in a child process. implementations/worker.py has the child's side of the protocol.

    Args:
        target: `MODULE.FUNCTION` in implementations/.
        python: The interpreter that runs it.
        environment: Additional environment variables.
        **arguments: The function's arguments, which must be paths or JSON values.
    """

    def __init__(
        self, target: str, python: str = sys.executable, /, environment: dict | None = None, **arguments: object
    ) -> None:
        module, function = target.split(".")
        script = IMPLEMENTATIONS_DIRECTORY / f"{module}.py"
        self.command = [python, script, function, json.dumps(arguments, default=str)]
        self.environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        self.environment |= environment or {}
        self.peak_gigabytes = 0.0

    def __enter__(self) -> BenchmarkProcess:
        self.process = subprocess.Popen(
            self.command, env=self.environment, text=True, bufsize=1, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def read_reply(self) -> object:
        """Waits for the child's next result. The first one marks the end of the warm-up."""
        for line in self.process.stdout:
            if line.startswith("reply "):
                result, self.peak_gigabytes = json.loads(line.removeprefix("reply "))
                return result
        raise RuntimeError(f"{self.command} exited without a reply.")

    def __call__(self, count: int) -> object:
        print(count, file=self.process.stdin)
        return self.read_reply()


def time_interleaved(timers: dict[str, Callable[[int], float]], round_count: int = 3) -> dict[str, list[float]]:
    """Returns each timer's seconds per call in each round. Interleaving exposes all timers to the same system load."""
    call_counts = {name: max(1, round(SECONDS_PER_ROUND / timer(1))) for name, timer in timers.items()}
    seconds = {name: [] for name in timers}
    for _ in range(round_count):
        for name, timer in timers.items():
            seconds[name].append(timer(call_counts[name]))
    return seconds
