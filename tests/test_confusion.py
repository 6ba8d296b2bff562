import numpy as np
import pytest
from conftest import draw_shapes
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from edgenas.clock import Clock
from edgenas.data.confusion import accuracy_pct, balanced_accuracy_pct, interval_pct
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.report.models import run_text, validation_text
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.folder import RunFolder
from edgenas.runs.results import Result, with_accuracy
from edgenas.runs.target import DeviceChoice
from edgenas.runs.validate import validate


def test_figures_agree_with_scikit_learn_and_scipy():
    random = np.random.default_rng(0)
    for _ in range(20):
        truths, answers = random.choice(list("abc"), (2, 60), p=[0.6, 0.25, 0.15]).tolist()
        confusion = {label: {} for label in truths}
        for truth, answer in zip(truths, answers, strict=True):
            confusion[truth][answer] = confusion[truth].get(answer, 0) + 1
        assert accuracy_pct(confusion) == round(100 * accuracy_score(truths, answers), 3)
        assert balanced_accuracy_pct(confusion) == round(100 * balanced_accuracy_score(truths, answers), 3)
    for correct in (0, 1, 31, 40):
        low, high = binomtest(correct, 40).proportion_ci(method="wilson")
        assert interval_pct(2.5 * correct, 40) == pytest.approx((100 * low, 100 * high), abs=0.01)


def test_a_rare_class_that_is_always_missed_shows_in_balanced_accuracy(released_run, tmp_path):
    images = tmp_path / "images"
    draw_shapes(images / "train", 5)
    draw_shapes(images / "val", 10, seed=1)
    for path in sorted((images / "val" / "square").iterdir()):
        path.unlink()
    (images / "val" / "cross" / "1-0.png").rename(images / "val" / "square" / "really a cross.png")
    folder = RunFolder(released_run)
    run = folder.read()
    assert "balanced" not in run_text(run)
    untested = Result(run.front[0], folder.read_network(run.front[0]))
    (result,) = with_accuracy(
        [untested], images, split(find_samples(images)), Checkpoints(folder.path / "work", Clock(1))
    )
    folder.write(run.model_copy(update={"front": [result.model]}))
    (model,) = folder.read().front
    assert model.confusion == {"cross": {"cross": 9}, "disc": {"disc": 10}, "square": {"cross": 1}}
    assert (model.accuracy_pct, model.balanced_accuracy_pct) == (95, 66.667)
    assert "66.7% measured" in run_text(folder.read())
    validation = validate([released_run], DeviceChoice(), images, timing_s=0.05)
    assert "95.0% of 20, 66.7% balanced" in validation_text(validation)
