"""What a model took each class for, and the accuracies that follow from it."""

from math import sqrt
from statistics import fmean

from pydantic import PositiveInt

# Images by true class, then by the answer. Zeros are left out, so many classes cost no more than the images do.
type Confusion = dict[str, dict[str, PositiveInt]]

_UNBALANCED_RATIO = 3
_Z_95 = 1.96


def class_sizes(confusion: Confusion) -> dict[str, int]:
    return {label: sum(answers.values()) for label, answers in confusion.items() if answers}


def image_count(confusion: Confusion) -> int:
    return sum(class_sizes(confusion).values())


def accuracy_pct(confusion: Confusion) -> float:
    correct = sum(answers.get(label, 0) for label, answers in confusion.items())
    return round(100 * correct / image_count(confusion), 3)


def balanced_accuracy_pct(confusion: Confusion) -> float:
    """The mean of the classes' recalls, so that ignoring a rare class shows."""
    recalls = (confusion[label].get(label, 0) / size for label, size in class_sizes(confusion).items())
    return round(100 * fmean(recalls), 3)


def is_unbalanced(confusion: Confusion) -> bool:
    sizes = class_sizes(confusion).values()
    return bool(sizes) and max(sizes) >= _UNBALANCED_RATIO * min(sizes)


def interval_pct(measured_pct: float, images: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest near 100% and on few images."""
    share, weight = measured_pct / 100, _Z_95**2 / images
    centre = (share + weight / 2) / (1 + weight)
    reach = sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return 100 * max(centre - reach, 0), 100 * min(centre + reach, 1)
