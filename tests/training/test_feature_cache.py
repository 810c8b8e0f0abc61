import pytest

import tfssl
from tests import helpers


def test_embeddings_are_not_shared_between_weak_augmentations():
    backbone = helpers.make_backbone()
    backbone.trainable = False
    data = helpers.make_data()
    model = tfssl.JointModel(backbone, data.class_names)
    for flip in (True, False, False):
        model.batches(data, augment=tfssl.augment.CropAndFlip(flip=flip), cache=tfssl.Cache())
    assert len(data.derived) == 2


@pytest.mark.parametrize("name", ["strong_views", "unlabeled"])
def test_negative_size_is_rejected(name):
    with pytest.raises((ValueError, tfssl.UserError), match=name):
        tfssl.Cache(**{name: -1})
