"""One model's answers on labelled crops, and its scores. The pipeline and `cgda evaluate` both report these."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cgda.evaluation.calibration import calibration_error
from cgda.evaluation.intervals import interval, share
from cgda.evaluation.metrics import METRICS, estimates, log_loss, log_probabilities


@dataclass(frozen=True, eq=False)
class Predictions:
    """`items` has a row for each crop: `image`, its corners, `label` as a position in `classes`, `unit` and `clean`.

    A crop is clean if training saw neither it nor a copy.
    """

    classes: tuple[str, ...]
    items: pd.DataFrame
    logits: np.ndarray

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        return replace(self, items=self.items.iloc[which], logits=self.logits[which])

    @property
    def labels(self) -> np.ndarray:
        return self.items.label.to_numpy(np.int64)

    @property
    def predicted(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(log_probabilities(self.logits))

    def confusion(self) -> np.ndarray:
        """Counts of crops, with a row for each true class."""
        size = len(self.classes)
        return np.bincount(self.labels * size + self.predicted, minlength=size**2).reshape(size, size)

    def mistakes(self) -> Self:
        """The most confident first."""
        wrong = self[self.predicted != self.labels]
        return wrong[np.argsort(-log_probabilities(wrong.logits).max(1), kind="stable")]

    def scores(self) -> dict[str, Any]:
        """`leaked` counts the crops that are not clean. If there are some of each, `clean` scores the others."""
        clean = self.items.clean.to_numpy(bool)
        return self._overall() | {
            "classes": {name: self._of_class(label) for label, name in enumerate(self.classes)},
            "leaked": int((~clean).sum()),
            "clean": self[clean]._overall() if 0 < clean.sum() < len(clean) else None,
        }

    def _overall(self) -> dict[str, Any]:
        found, units = estimates(self.logits, self.labels), self.items.unit.to_numpy()
        return {
            **{name: found[name].value if name in found else None for name in METRICS},
            "intervals": {name: interval([found[name]], units) if name in found else None for name in METRICS},
            "log_loss": log_loss(self.logits, self.labels),
            "calibration_error": calibration_error(self.logits, self.labels),
            "count": len(units),
            "units": len(np.unique(units)),
        }

    def _of_class(self, label: int) -> dict[str, Any]:
        actual, named, units = self.labels == label, self.predicted == label, self.items.unit.to_numpy()
        recall, recall_interval = share(named[actual], units[actual])
        precision, precision_interval = share(actual[named], units[named])
        intervals = {"recall": recall_interval, "precision": precision_interval}
        return {"count": int(actual.sum()), "recall": recall, "precision": precision, "intervals": intervals}
