"""An interval for Cohen's kappa between two-valued references and a judge."""

import numpy as np

from evalkit.scoring.intervals import Numbers


def kappa_interval(is_positive: Numbers, positives: Numbers, negatives: Numbers, k: int) -> tuple[float, float]:
    """From each case's reference and its counts of each verdict. The rest of its k trials are unreadable.

    A seeded Bayesian bootstrap of the cases (Rubin 1981). Half a case of each kind of agreement and
    disagreement is added, so that a judge with no mistake in a few cases is not taken for certain.
    """
    corners = [[reference, k * said, k * (1 - said)] for reference in (0, 1) for said in (0, 1)]
    kinds, counts = np.unique(np.column_stack([is_positive, positives, negatives]), axis=0, return_counts=True)
    truth, yes, no = (np.vstack([kinds, corners]) / [1, k, k]).T
    weights = np.random.default_rng(0).dirichlet([*counts, 0.5, 0.5, 0.5, 0.5], 4000)
    share = weights @ truth
    chance = share * (weights @ yes) + (1 - share) * (weights @ no)
    kappas = (weights @ (truth * yes + (1 - truth) * no) - chance) / (1 - chance)
    low, high = np.percentile(kappas, [2.5, 97.5]).tolist()
    return low, high
