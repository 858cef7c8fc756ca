"""The result of the detection step for the target."""

from dataclasses import dataclass, replace

import numpy as np

from steadynet.detection.targets.detector import TargetOutlierDetector
from steadynet.detection.targets.network import DetectionProblem
from steadynet.ensemble.training import EnsembleProblem


@dataclass(frozen=True, kw_only=True)
class TargetOutliers:
    """The out-of-fold verdict on each training target. Arrays have shape (n_rows,).

    Attributes
    ----------
    discard_probabilities : ndarray
        The probability that the value in `corrected` is wrong.
    is_error : bool ndarray
        The proven errors, whether corrected or not.
    corrected : ndarray
        The targets, with the correctable errors undone.
    detector : TargetOutlierDetector or None
        None for labels, and without screening.
    label_noise : float
        The estimated fraction of labels that were drawn uniformly at random.
    """

    discard_probabilities: np.ndarray
    is_error: np.ndarray
    corrected: np.ndarray
    detector: TargetOutlierDetector | None = None
    label_noise: float = 0.0

    def keep_rows(self, rows: np.ndarray, y: np.ndarray) -> "TargetOutliers":
        """Return a copy with the verdict that the targets `y[rows]` are correct."""
        is_kept = np.zeros(len(y), bool)
        is_kept[rows] = True
        return replace(
            self,
            discard_probabilities=np.where(is_kept, 0, self.discard_probabilities),
            is_error=self.is_error & ~is_kept,
            corrected=np.where(is_kept, y, self.corrected),
        )

    @classmethod
    def trust_all(cls, y: np.ndarray) -> "TargetOutliers":
        """Return the verdict that every target in `y` is correct."""
        return cls(
            discard_probabilities=np.zeros(len(y)),
            is_error=np.zeros(len(y), bool),
            corrected=y,
        )


def make_detection_problem(problem: EnsembleProblem) -> DetectionProblem:
    """Return the inputs and settings of a detector for the target of `problem`."""
    return DetectionProblem(
        layout=problem.layout,
        coordinates=problem.coordinates,
        seed=problem.seed,
        n_jobs=problem.n_jobs,
        epoch_factor=problem.budget.detector_epoch_factor,
        sample_weight=problem.sample_weight,
        groups=problem.groups,
    )
