"""Trains SetFit on the splits that standard input holds as JSON, and prints its test accuracy.

python setfit_impl.py MODEL SEED
"""

import json
import sys
import tempfile
import time

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

PAIRS_PER_EXAMPLE = 20  # R in the SetFit paper.


def main() -> None:
    splits = {name: Dataset.from_dict(columns) for name, columns in json.load(sys.stdin).items()}
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(
            directory,
            num_iterations=PAIRS_PER_EXAMPLE,
            seed=int(sys.argv[2]),
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        trainer = Trainer(SetFitModel.from_pretrained(sys.argv[1]), arguments, train_dataset=splits["train"])
        trainer.train()
        metrics = trainer.evaluate(splits["test"])
    print(json.dumps({"metrics": metrics, "cpu_seconds": round(time.process_time(), 1)}))


if __name__ == "__main__":
    main()
