"""Sets a frozen encoder, tfssl's fine-tuning and SetFit side by side, on the same labels and the same encoder.

    python benchmarks/fine_tuning.py TRAIN.csv TEST.csv SETFIT_PYTHON [--labels_per_class 40] [--seeds 0 1 2]

SETFIT_PYTHON is an interpreter that has the `setfit` package. It prints one JSON object for each result.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import tfssl

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SETFIT_SCRIPT = Path(__file__).parent / "implementations/setfit_impl.py"


def measure_tfssl(data: tfssl.Data, seed: int, fine_tune: bool) -> dict:
    with tempfile.TemporaryDirectory() as directory:
        settings = {"backbone": f"hf://{ENCODER}", "seed": seed, "fine_tune": fine_tune, "progress": False}
        result = tfssl.train("feature_propagation", data, directory, **settings)
    return {"metrics": result["metrics"], "notes": result["notes"], "seconds": result["seconds"]}


def measure_setfit(data: tfssl.Data, seed: int, python: str) -> dict:
    splits = {
        name: {"text": examples.inputs.tolist(), "label": examples.labels.tolist()}
        for name, examples in (("train", data.labeled), ("test", data.test))
    }
    command = [python, SETFIT_SCRIPT, ENCODER, str(seed)]
    process = subprocess.run(command, input=json.dumps(splits), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(process.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("setfit_python")
    parser.add_argument("--labels_per_class", type=int, default=40)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--models", nargs="+", default=["frozen", "fine_tuned", "setfit"])
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        data = tfssl.load_data(
            arguments.train, test=arguments.test, labels_per_class=arguments.labels_per_class, seed=seed
        )
        for model in arguments.models:
            if model == "setfit":
                result = measure_setfit(data, seed, arguments.setfit_python)
            else:
                result = measure_tfssl(data, seed, fine_tune=model == "fine_tuned")
            print(json.dumps({"model": model, "seed": seed, **result}), flush=True)


if __name__ == "__main__":
    main()
