import numpy as np
import tensorflow as tf
from scipy import linalg, optimize, special, stats

from tests.propagation.clusters import make_clusters
from tfssl.propagation import evidence


def compute_reference_evidence(features, labels):
    """Evaluates the Gaussian density of two classes directly, with a numerical search for the scale."""
    basis = linalg.null_space(np.ones((1, len(labels))))
    kernel = basis.T @ features @ features.T @ basis
    kernel /= kernel.diagonal().mean()

    def compute_loss(log_scale, noise):
        covariance = np.exp(log_scale) * (kernel + noise * np.eye(len(kernel)))
        return -stats.multivariate_normal(cov=covariance).logpdf(basis.T @ labels)

    losses = [optimize.minimize_scalar(compute_loss, args=(noise,)).fun for noise in (0.1, 0.5, 2, 8)]
    return special.logsumexp(-np.array(losses))


class EvidenceTest(tf.test.TestCase):
    def test_bayes_factor_matches_the_gaussian_density(self):
        first, labels, _ = make_clusters([6, 9])
        second = np.random.default_rng(0).normal(size=(15, 5))
        self.assertNear(
            evidence.compute_log_evidence(first, labels) - evidence.compute_log_evidence(second, labels),
            compute_reference_evidence(first, labels) - compute_reference_evidence(second, labels),
            1e-4,
        )

    def test_sample_has_one_example_for_each_group_and_class(self):
        indices = evidence.select_evidence_examples(np.array([0, 0, 1, 1, 0]), np.array([0, 0, 0, 1, 2]))
        self.assertCountEqual(indices, [0, 2, 3, 4])

    def test_sample_of_many_labels_keeps_a_rare_class(self):
        labels = np.repeat([0, 1], [20_000, 3])
        indices = evidence.select_evidence_examples(labels, np.arange(len(labels)))
        self.assertAllEqual(np.bincount(labels[indices]), [997, 3])
