"""Writes the tiny checkpoints in `checkpoints/`, and the outputs that transformers computes with them.

Run it with a Python that has torch, torchvision and transformers: `python tests/backbones/make_checkpoints.py`.
"""

from pathlib import Path

import numpy as np
import torch
import transformers

DIRECTORY = Path(__file__).parent / "checkpoints"
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", "great", "awful", "film", "##s", "!"]
TEXTS = ["Great films !", "awful", "", "awful unknown film, great great films"]
SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}


def save_random_model(name, model):
    for parameter in model.parameters():
        parameter.normal_(std=0.5)
    model.eval().save_pretrained(DIRECTORY / name)
    return model.base_model


def run_text_model(name, model):
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(TOKENS)})
    tokenizer.save_pretrained(DIRECTORY / name)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    outputs = save_random_model(name, model)(**inputs)
    pooled = outputs.get("pooler_output", outputs.last_hidden_state[:, 0])
    return {name: outputs.last_hidden_state, f"{name}_pooler": pooled, "padding_mask": inputs["attention_mask"]}


def run_image_model(name, model, **options):
    processor = transformers.ViTImageProcessor(image_mean=[0.5, 0.4, 0.3], image_std=[0.2, 0.3, 0.4])
    processor.save_pretrained(DIRECTORY / name)
    images = np.random.default_rng(0).integers(0, 256, (2, 112, 126, 3), np.uint8)
    inputs = processor(list(images), do_resize=False, return_tensors="pt")
    return {name: save_random_model(name, model)(**inputs, **options).last_hidden_state[:, 0]}


def main():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    text_sizes = {"vocab_size": len(TOKENS), "max_position_embeddings": 32}
    bert = transformers.BertConfig(**SIZES, **text_sizes, intermediate_size=12)
    distilbert = transformers.DistilBertConfig(**text_sizes, dim=8, n_layers=2, n_heads=2, hidden_dim=12)
    dinov2 = transformers.Dinov2Config(**SIZES, image_size=182, patch_size=14, mlp_ratio=2)
    vit = transformers.ViTConfig(**SIZES, image_size=70, patch_size=14, intermediate_size=12)
    np.savez(
        DIRECTORY / "expected.npz",
        **run_text_model("bert", transformers.BertModel(bert))
        | run_text_model("distilbert", transformers.DistilBertForMaskedLM(distilbert))
        | run_image_model("dinov2", transformers.Dinov2Model(dinov2))
        | run_image_model("vit", transformers.ViTForImageClassification(vit), interpolate_pos_encoding=True),
        texts=TEXTS,
    )


if __name__ == "__main__":
    main()
