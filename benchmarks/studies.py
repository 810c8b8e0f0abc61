"""The studies that accuracy.py runs. A setting that a variant omits has its default value."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV

import tfssl
from tfssl.backbones import inference
from tfssl.storage.run import open_run

type Variants = dict[str, dict]


@dataclass
class Study:
    """A set of runs on one data set.

    Attributes:
        models: The directories under models/ whose results.json receives the summary.
        data: A path relative to the data directory, or `demo`.
        variants: The keyword arguments of `tfssl.train`, by variant name.
        metric_names: The metrics of result.json to report.
        evaluate_run: Computes more metrics from the run directory, the variant name and the data directory.
    """

    models: list[str]
    data: str
    variants: Variants
    metric_names: tuple[str, ...] = ("accuracy", "held_out_rotation_accuracy")
    evaluate_run: Callable[[Path, str, Path], dict[str, float]] | None = None


def evaluate_outliers_and_affinity(run_directory: Path, variant: str, data_directory: Path) -> dict[str, float]:
    metrics = {}
    if not variant.startswith("rot_"):
        for outliers in ("cifar100.npz", "flowers"):
            result = tfssl.evaluate(run_directory, data_directory / outliers, "ood")
            metrics |= {f"{name}/{outliers}": result[name] for name in ("auroc", "fpr_at_95_tpr")}
    if variant == "supervised":
        affinity = tfssl.evaluate(run_directory, protocol="affinity")["affinity"]
        metrics |= {f"affinity/{name}": value for name, value in affinity.items()}
    return metrics


def evaluate_robustness(run_directory: Path, variant: str, data_directory: Path) -> dict[str, float]:
    return {"pgd20_accuracy": tfssl.evaluate(run_directory, protocol="adversarial", count=500)["accuracy"]}


def evaluate_probes(run_directory: Path, variant: str, data_directory: Path) -> dict[str, float]:
    options = {"feature_maps": ["block2"]} if variant.startswith("angles") else {"random_control": variant == "nin4"}
    result = tfssl.evaluate(run_directory, protocol="probe", steps=200, **options)
    control = result.get("random_control", {}).get("feature_maps", {})
    return result["feature_maps"] | {f"random/{name}": value for name, value in control.items()}


def evaluate_episodes(run_directory: Path, variant: str, data_directory: Path) -> dict[str, float]:
    """Evaluates the model of each stage on CIFAR-FS's novel classes."""
    metrics = {}
    for stage in [*(path.stem for path in sorted(run_directory.glob("stages/*.keras"))), None]:
        for shot in (1, 5):
            result = tfssl.evaluate(run_directory, protocol="fewshot", shot=shot, stage=stage)
            name = f"{stage or 'final'}/{shot}_shot"
            metrics[name] = result["accuracy"]
            metrics[f"{name}/margin"] = result["accuracy_interval"][1] - result["accuracy"]
    return metrics


def evaluate_logistic_regression(run_directory: Path, variant: str, data_directory: Path) -> dict[str, float]:
    """Fits scikit-learn's classifier to the run's labels, on TF-IDF features or on the run's frozen features."""
    if not variant.endswith("supervised"):
        return {}
    run = open_run(run_directory)
    data = run.load_training_data()
    if run.config.backbone == "bag_of_words":
        compute_features = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(data.training_inputs()).transform
    else:
        compute_features = inference.make_predict_function(run.load_backbone())
    classifier = LogisticRegressionCV(Cs=[0.1, 1, 10, 100], max_iter=2000, scoring="neg_log_loss")
    classifier.fit(compute_features(data.labeled.inputs), data.labeled.labels)
    predictions = classifier.predict(compute_features(data.test.inputs))
    return {"logistic_regression": (predictions == data.test.labels).mean()}


def create_method_variants(*methods: str, **settings: object) -> Variants:
    return {method: {"method": method, **settings} for method in methods}


def create_narrow_nin_settings(block_count: int, angles: str = "4", batch_size: int = 16) -> dict:
    return {
        "method": "rotnet",
        "labels_per_class": 400,
        "backbone": "nin",
        "backbone_options": {"blocks": block_count, "width": 32},
        "steps": 700,
        "unlabeled_batch_size": batch_size,
        "objectives": {"rotation": {"angles": angles}},
        "stages": {"classifier": {"share": 0}},
    }


def create_cutout_settings(method: str, **augment: object) -> dict:
    """Returns settings in which every strong augmentation is RandAugment without operations, which leaves Cutout."""
    options = {"augment": {"policy": "fixmatch", "operations": 0, **augment}}
    objectives = dict.fromkeys(["supervised", "uda"] if method == "uda" else ["supervised"], options)
    return {"method": method, "labels_per_class": 10, "steps": 1500, "objectives": objectives}


def create_text_augment_settings(**augment: object) -> dict:
    return {"method": "uda", "objectives": {"supervised": {"augment": None}, "uda": {"augment": augment}}}


def create_css_ablation_settings(name: str, **settings: object) -> dict:
    return {"config": f"configs/css/quick_{name}.yaml", **settings}


def create_five_block_settings(method: str, minutes: int, **settings: object) -> dict:
    network = {"backbone": "small_convnet", "backbone_options": {"depth": 5}}
    return {"method": method, "minutes": minutes, **network, **settings}


def create_text_study(name: str, variants: Variants, **shared: object) -> Study:
    shared = {"test": f"{name}_test.csv", "labels_per_class": 100, **shared}
    variants = {variant: shared | settings for variant, settings in variants.items()}
    return Study(["uda"], f"{name}_train.csv", variants, evaluate_run=evaluate_logistic_regression)


def create_reconstruction_study(data: str, labels_per_class: int) -> Study:
    shared = {"labels_per_class": labels_per_class, "steps": 600}
    methods = [f"{family}_{wiring}" for family in ("sae", "swwae") for wiring in ("first", "all", "layerwise")]
    variants = create_method_variants("supervised", *methods, **shared)
    joint_stage = {"objectives": {"reconstruction": {"weight": 0}}}
    variants["weight_0"] = {"method": "sae_first", "stages": {"joint": joint_stage}, **shared}
    return Study(["swwae"], data, variants)


def create_default_method_study(data: str, **shared: object) -> Study:
    """Returns a study of the default method beside both labels-only baselines, at two time budgets."""
    methods = {"default": {}, **create_method_variants("supervised", "supervised_strong")}
    variants = {
        f"{name}_{minutes}": shared | settings | {"minutes": minutes}
        for minutes in (2, 10)
        for name, settings in methods.items()
    }
    return Study(["uda"], data, variants)


# The step counts that `minutes` resolved to on two idle cores of an AMD EPYC.
STEPS_IN_8_MINUTES = {"supervised": 15598, "rotnet": 10546, "lorot_e": 14018, "supervised_strong": 14452}
STEPS_IN_10_MINUTES = {"css": 4929, "protonet": 6597}
WHOLE_IMAGE_ROTATIONS = {
    "rot_da": {"images": "labeled", "weight": 0},
    "rot_mt": {"images": "labeled", "weight": 0.5},
    "rot_pt": {"images": "labeled_copy", "all_angles": False, "weight": 0.5},
}
PSEUDO_LABELING_METHODS = ("uda", "fixmatch", "freematch", "mixmatch", "vat")
ALL_LABELS = {"steps": 1000, "batch_size": 64}
LONG_RUN = {"labels_per_class": 400, "precision": "mixed_bfloat16"}
WITH_AND_WITHOUT_UDA = create_method_variants("supervised", "uda")
FIVE_MINUTES = {"uda_5_minutes": {"method": "uda", "minutes": 5}}
DISTILBERT = "hf://distilbert/distilbert-base-uncased"
ENCODERS = {"resnet18": "hf://timm/resnet18.a1_in1k", "dinov2": "hf://facebook/dinov2-small"}

STUDIES = {
    "default_demo": create_default_method_study("demo"),
    "default_cifar_250": create_default_method_study("cifar10.npz", labels_per_class=25),
    "default_cifar_1000": create_default_method_study("cifar10.npz", labels_per_class=100),
    "default_flowers": create_default_method_study("flowers", labels_per_class=10, image_size=64),
    "default_reviews": create_default_method_study("reviews_train.csv", test="reviews_test.csv", labels_per_class=100),
    "fashion_reconstruction": create_reconstruction_study("fashion_mnist.npz", 10),
    "cifar_reconstruction": create_reconstruction_study("cifar10.npz", 100),
    "reviews": create_text_study("reviews", WITH_AND_WITHOUT_UDA | FIVE_MINUTES),
    "sentences": create_text_study("sentences", WITH_AND_WITHOUT_UDA | FIVE_MINUTES),
    "reviews_encoder": create_text_study(
        "reviews",
        WITH_AND_WITHOUT_UDA,
        backbone=DISTILBERT,
        test="reviews_small_test.csv",
        cache={"unlabeled": 300, "strong_views": 1},
    ),
    "sentences_encoder": create_text_study("sentences", WITH_AND_WITHOUT_UDA, backbone=DISTILBERT),
    "tsa": create_text_study(
        "reviews",
        {
            schedule: {"method": "uda", "objectives": {"supervised": {"tsa": schedule}}}
            for schedule in ("log", "linear", "exp")
        }
        | {"none": {"method": "uda"}},
        steps=400,
    ),
    "back_translation": Study(
        ["uda"],
        "sentences_small_train.csv",
        {
            variant: {"test": "sentences_small_test.csv", "labels_per_class": 20, "backbone": DISTILBERT, "steps": 300}
            | settings
            for variant, settings in {
                "labels_only": {"method": "supervised"},
                "no_augmentation": create_text_augment_settings(policy="tfidf", probability=0),
                "tfidf": create_text_augment_settings(policy="tfidf", probability=0.3),
                **{
                    f"at_{temperature}": create_text_augment_settings(policy="paraphrase")
                    | {"paraphrases": f"at_{temperature}.csv"}
                    for temperature in (0.5, 0.9)
                },
            }.items()
        },
    ),
    "flowers": Study(
        ["uda"],
        "flowers",
        {
            f"{name}_{variant}": {"backbone": preset, "labels_per_class": 10, **settings}
            for name, preset in ENCODERS.items()
            for variant, settings in WITH_AND_WITHOUT_UDA.items()
        }
        | {
            "resnet18_fine_tuned": {
                "method": "supervised",
                "backbone": ENCODERS["resnet18"],
                "labels_per_class": 10,
                "frozen": False,
                "steps": 60,
            }
        },
        evaluate_run=evaluate_logistic_regression,
    ),
    "cifar_fs": Study(
        ["css"],
        "cifar100.npz",
        {method: {"method": method, "minutes": 10, "steps": steps} for method, steps in STEPS_IN_10_MINUTES.items()},
        (),
        evaluate_episodes,
    ),
    "css_ablation": Study(
        ["css"],
        "cifar100.npz",
        {name: create_css_ablation_settings(name) for name in ("s1_s2_s3", "sl_ssl_fd", "ssl")}
        | {"matrix_power": create_css_ablation_settings("s1_s2_s3", objectives={"fusion": {"power": "matrix"}})}
        | {"no_fusion": create_css_ablation_settings("s1_s2_s3", objectives={"fusion": False})}
        | {"s1_as_long": create_css_ablation_settings("s1", steps=1000)},
        (),
        evaluate_episodes,
    ),
    "fashion_augmentation": Study(
        ["uda"],
        "fashion_mnist.npz",
        {
            "supervised_cutout": create_cutout_settings("supervised_strong"),
            "uda_crop_and_flip": create_cutout_settings("uda", cutout=0),
            "uda_cutout": create_cutout_settings("uda"),
        },
    ),
    "fashion_by_labels": Study(
        ["uda"],
        "fashion_mnist.npz",
        {
            f"{method}_{10 * count}": {"method": method, "labels_per_class": count, "steps": 1500}
            for count in (4, 25, 100)
            for method in ("supervised", "supervised_strong", "uda")
        },
    ),
    "fashion_100_labels": Study(
        ["uda"],
        "fashion_mnist.npz",
        create_method_variants(
            "supervised", "supervised_strong", *PSEUDO_LABELING_METHODS, labels_per_class=10, steps=1500
        ),
    ),
    "fashion_precision": Study(
        ["uda"],
        "fashion_mnist.npz",
        {
            precision: {"method": "uda", "labels_per_class": 10, "steps": 1500, "precision": precision}
            for precision in ("float32", "mixed_bfloat16")
        },
    ),
    "fashion_copies": Study(
        ["uda"],
        "fashion_mnist.npz",
        {
            "uda_4_copies": {
                "method": "uda",
                "labels_per_class": 10,
                "steps": 1500,
                "objectives": {"uda": {"copies": 4}},
            }
        },
    ),
    "cifar_1000_labels": Study(
        ["rotnet", "lorot"],
        "cifar10.npz",
        {
            method: {"method": method, "labels_per_class": 100, "minutes": 8, "steps": steps}
            for method, steps in STEPS_IN_8_MINUTES.items()
        },
    ),
    "cifar_4000_labels": Study(
        ["uda"],
        "cifar10.npz",
        {
            "uda": create_five_block_settings("uda", 60, batch_size=32, unlabeled_batch_size=96, **LONG_RUN),
            "supervised_strong": create_five_block_settings("supervised_strong", 60, batch_size=64, **LONG_RUN),
        },
    ),
    "cifar_4000_labels_longer": Study(
        ["uda"],
        "cifar10.npz",
        {"uda": create_five_block_settings("uda", 115, batch_size=32, unlabeled_batch_size=96, labels_per_class=400)},
    ),
    "zoo_rotnet": Study(
        ["rotnet"], "cifar10.npz", {"rotnet": create_five_block_settings("rotnet", 12, labels_per_class=400)}
    ),
    "zoo_all_labels": Study(
        ["lorot", "swwae"],
        "cifar10.npz",
        {
            method: create_five_block_settings(method, 10, batch_size=128)
            for method in ("supervised", "lorot_e", "swwae_all")
        },
    ),
    "zoo_css": Study(["css"], "cifar100.npz", {"css": {"method": "css", "minutes": 10}}, (), evaluate_episodes),
    "probes": Study(
        ["rotnet"],
        "cifar10.npz",
        {f"nin{blocks}": create_narrow_nin_settings(blocks) for blocks in (3, 4, 5)}
        | {
            f"angles_{angles}": create_narrow_nin_settings(4, angles, batch_size)
            for angles, batch_size in (("8", 8), ("0,180", 32), ("90,270", 32))
        },
        evaluate_run=evaluate_probes,
    ),
    "cifar_all_labels": Study(
        ["lorot"],
        "cifar10.npz",
        {"supervised": {"method": "supervised", **ALL_LABELS}}
        | {"lorot_e": {"method": "lorot_e", "objectives": {"lorot": {"weight": 0.5}}, **ALL_LABELS}}
        | {
            name: {"method": "supervised", "objectives": {"rotation": options}, **ALL_LABELS}
            for name, options in WHOLE_IMAGE_ROTATIONS.items()
        },
        ("accuracy",),
        evaluate_outliers_and_affinity,
    ),
    "long_tailed": Study(
        ["lorot"],
        "cifar10.npz",
        create_method_variants(
            "supervised",
            "lorot_e",
            steps=800,
            imbalance={"ratio": 0.01},
            objectives={"supervised": {"ldam": True, "drw": 0.8}},
        ),
    ),
    "adversarial": Study(
        ["lorot"],
        "cifar10.npz",
        create_method_variants("supervised", "lorot_e", steps=300, objectives={"pgd": {"steps": 3, "step_size": 4}}),
        evaluate_run=evaluate_robustness,
    ),
}
