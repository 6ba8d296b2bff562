"""Reading images within a time and a memory, and keeping them for the next search."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from conftest import draw_shapes

from edgenas.clock import Clock
from edgenas.data import image_set
from edgenas.data.decode import centre_crop
from edgenas.data.image_set import full_size_decoding_s, load_sets, with_affordable_test
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.errors import UserError


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(image_set, "_SHARD_BYTES", 25 * 3 * 64**2)


def load(folder, clock=None):
    """The training and choosing sets, and the names of the images that had to be decoded."""
    splits, decoded = split(find_samples(folder)), []

    def watched(sample):
        return replace(sample, open=lambda px: decoded.append(sample.name) or sample.open(px))

    groups = [list(map(watched, group)) for group in (splits.train, splits.choose)]
    train, choose, both = load_sets(groups, splits.labels, clock)
    assert sorted(both.rows) == sorted([*train.rows, *choose.rows]) == list(range(len(both.pixels)))
    for images, group in ((train, splits.train), (choose, splits.choose)):
        truth = {centre_crop(each.open(None), 64, 64).tobytes(): each.label for each in group}
        assert [truth[crop.tobytes()] for crop in images.pixels[images.rows]] == [
            splits.labels[number] for number in images.labels
        ]
    return train, choose, decoded


def unbalanced(folder):
    draw_shapes(folder, 14, seed=1)
    return draw_shapes(folder, 100, labels=["cross"])


def test_the_same_images_are_decoded_once_wherever_they_lie(tmp_path):
    first, choose, decoded = load(draw_shapes(tmp_path / "here", 30))
    assert len(decoded) == len(set(decoded)) == len(first) + len(choose)
    second, _, decoded = load(shutil.move(tmp_path / "here", tmp_path / "there"), Clock(0))
    assert not decoded
    assert (second.pixels[second.rows] == first.pixels[first.rows]).all()


def test_a_changed_image_is_not_taken_from_the_cache(tmp_path):
    load(draw_shapes(tmp_path / "images", 10))
    for path in draw_shapes(tmp_path / "others", 10, seed=1).glob("*/*"):
        path.replace(tmp_path / "images" / path.parent.name / path.name.replace("1-", "0-"))
    train, choose, decoded = load(tmp_path / "images")
    assert len(decoded) == len(train) + len(choose)


def test_a_damaged_entry_is_decoded_afresh_and_mended(tmp_path, home):
    images = draw_shapes(tmp_path / "images", 6)
    _, _, everything = load(images)
    (entry,) = (home / "cache" / "images").iterdir()
    whole = entry.read_bytes()
    flips = np.random.default_rng(0).integers(2000, len(whole) - 200, 5)
    for damaged in (
        b"",
        whole[:-1000],
        *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in flips),
    ):
        entry.write_bytes(damaged)
        assert sorted(load(images)[2]) == sorted(everything)
    assert not load(images)[2]


def test_out_of_time_takes_a_balanced_few_and_the_next_search_goes_on(tmp_path, capsys):
    train, choose, first = load(unbalanced(tmp_path / "images"), Clock(0))
    assert np.bincount(train.labels).tolist() == [7, 7, 7]
    assert set(choose.labels) == {0, 1, 2}
    assert f"Using {len(first)} of 12" in (log := capsys.readouterr().err)
    assert "--minutes" in log
    train, choose, second = load(tmp_path / "images", Clock(60))
    assert len(set(first + second)) == len(first + second) == len(train) + len(choose) > 120
    assert "Using" not in capsys.readouterr().err


def test_out_of_memory_spares_the_rare_classes(tmp_path, monkeypatch, capsys):
    images = unbalanced(tmp_path / "images")
    rare = Counter(sample.label for sample in split(find_samples(images)).train)
    monkeypatch.setattr(image_set, "_MOST_BYTES", 60 * 3 * 64**2)
    train, _, decoded = load(images)
    assert len(decoded) == 60
    assert np.bincount(train.labels).tolist()[1:] == [rare["disc"], rare["square"]]
    assert "would not fit" in capsys.readouterr().err


def test_fewer_test_images_keep_the_classes_proportions(tmp_path, capsys):
    draw_shapes(tmp_path / "train", 6, seed=2)
    draw_shapes(tmp_path / "val", 20, seed=1)
    draw_shapes(tmp_path / "val", 140, labels=["cross"])
    splits = split(find_samples(tmp_path))
    assert with_affordable_test(splits, full_size_decoding_s(splits.test), 600) == splits
    fewer = with_affordable_test(splits, 0.5, 50)
    assert Counter(sample.label for sample in fewer.test) == {"cross": 80, "disc": 10, "square": 10}
    assert fewer.seen_digests == splits.seen_digests
    assert "Testing on 100 of 200" in capsys.readouterr().err


def test_unreadable_test_images_are_refused_before_the_search(tmp_path):
    for path in draw_shapes(tmp_path, 2).glob("*/*"):
        path.write_text(str(path))
    with pytest.raises(UserError, match="None of the test images"):
        full_size_decoding_s(find_samples(tmp_path).pool)
