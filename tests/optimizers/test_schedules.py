import numpy as np

from tfssl.optimizers.config import Optimizer


def test_uda_cosine_follows_its_formula():
    steps = np.array([0, 50, 100])
    learning_rates = Optimizer(name="sgd").build_schedule(100)(steps)
    np.testing.assert_allclose(learning_rates, 0.03 * np.cos(7 / 16 * np.pi * steps / 100), rtol=1e-5)


def test_warmup_and_drops_multiply_the_learning_rate():
    settings = Optimizer(name="sgd", learning_rate=1, schedule="constant", warmup=0.1, drops={0.5: 0.2, 0.8: 0.04})
    np.testing.assert_allclose(settings.build_schedule(100)(np.array([4, 49, 50, 80])), [0.5, 1, 0.2, 0.04], rtol=1e-5)
