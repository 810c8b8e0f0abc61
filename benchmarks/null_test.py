"""Counts how often `compare` reports `better` when the training labels are shuffled.

python benchmarks/null_test.py [TRIAL_COUNT]
"""

import dataclasses
import sys
import tempfile

import numpy as np

import tfssl


def main(trial_count: str = "20") -> None:
    data = tfssl.load_data("demo")
    for seed in range(int(trial_count)):
        labeled = data.labeled._replace(labels=np.random.default_rng(seed).permutation(data.labeled.labels))
        shuffled_data = dataclasses.replace(data, labeled=labeled, val=None)
        with tempfile.TemporaryDirectory() as directory:
            comparison = tfssl.compare(shuffled_data, ["uda"], directory, steps=180, seed=seed, progress=False)
        result = comparison["methods"]["uda"]
        gain_interval = np.round(100 * np.array(result["gain_interval"]), 1)
        print(f"{result['verdict']}: {result['accuracy']:.1%}, gain {gain_interval}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
