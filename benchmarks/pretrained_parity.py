"""Compares the features of the pretrained backbones with those of the original PyTorch models.

    python benchmarks/pretrained_parity.py FLOWERS_DIRECTORY reviews_test.csv PYTORCH_PYTHON

PYTORCH_PYTHON needs torch, timm and transformers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RESNET = "timm/resnet18.a1_in1k"
DINOV2 = "facebook/dinov2-small"
DISTILBERT = "distilbert/distilbert-base-uncased"
UNICODE_TEXTS = ["Déjà vu — naïve “quotes”…", "中文和日本語のテスト", "Привет, МИР! 한국어 😀", "tab\there\u200b"]
EMBEDDED_TEXT_COUNT = 8


def write_reference_features(directory: Path) -> None:
    """Runs in PYTORCH_PYTHON, on the images and texts that `main` has written to `directory`."""
    import timm
    import torch
    import transformers

    torch.set_grad_enabled(False)
    images = np.load(directory / "images.npy")
    texts = json.loads((directory / "texts.json").read_text())

    resnet = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()
    mean = np.float32(resnet.pretrained_cfg["mean"])
    std = np.float32(resnet.pretrained_cfg["std"])
    resnet_features = resnet(torch.tensor((images / np.float32(255) - mean) / std).permute(0, 3, 1, 2))

    processor = transformers.AutoImageProcessor.from_pretrained(DINOV2, do_resize=False, do_center_crop=False)
    dinov2_outputs = transformers.AutoModel.from_pretrained(DINOV2)(**processor(list(images), return_tensors="pt"))

    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILBERT, truncation_side="left")
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=128, return_tensors="pt")
    mask = tokens["attention_mask"][:EMBEDDED_TEXT_COUNT]
    distilbert = transformers.AutoModel.from_pretrained(DISTILBERT)
    token_features = distilbert(tokens["input_ids"][:EMBEDDED_TEXT_COUNT], mask).last_hidden_state
    text_features = (token_features * mask[..., None]).sum(1)
    features = [resnet_features, dinov2_outputs.pooler_output, text_features]
    np.savez(directory / "reference.npz", *features, tokens["input_ids"])


def main(flowers_directory: str, reviews_path: str, pytorch_python: str) -> None:
    import tfssl  # isort: skip
    import tensorflow as tf

    images = tfssl.load_data(flowers_directory, image_size=224).test.inputs[::25]
    texts = UNICODE_TEXTS + [text.replace("<br />", " ") for text in tfssl.load_data(reviews_path).test.inputs]
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "images.npy"), images)
        Path(directory, "texts.json").write_text(json.dumps(texts))
        subprocess.run([pytorch_python, __file__, directory], check=True)
        *reference_features, reference_ids = np.load(Path(directory, "reference.npz")).values()
    inputs_by_model = {RESNET: images, DINOV2: images, DISTILBERT: texts[:EMBEDDED_TEXT_COUNT]}
    for (name, inputs), expected in zip(inputs_by_model.items(), reference_features, strict=True):
        backbone = tfssl.backbones.pretrained(f"hf://{name}", np.shape(inputs)[1:])
        actual = backbone(tf.cast(tf.constant(inputs), backbone.input.dtype)).numpy()
        cosines = np.sum(actual * expected, 1) / np.linalg.norm(actual, axis=1) / np.linalg.norm(expected, axis=1)
        print(f"{name}: lowest cosine similarity {cosines.min():.6f} over {len(cosines)} examples")
    is_equal = np.all(backbone.layers[1](tf.constant(texts))["token_ids"].numpy() == reference_ids, 1)
    print(f"The tokens are equal for {is_equal.sum()} of {len(is_equal)} texts")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        write_reference_features(Path(sys.argv[1]))
    else:
        main(*sys.argv[1:])
