"""Folders and files as people really keep them, and the limits on them."""

import os
import shutil
import struct
import zlib
from pathlib import Path
from unicodedata import normalize

import numpy as np
import onnx
import pytest
from conftest import RELEASED, REPOSITORY, draw_shapes
from PIL import Image, ImageOps

from edgenas.data import walk
from edgenas.data.decode import MOST_PIXELS, centre_crop, open_upright
from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.errors import UserError
from edgenas.graph.file import open_onnx
from edgenas.hardware.device import load_device
from edgenas.hardware.table import load_table
from edgenas.runs.export import export
from edgenas.runs.record import DataSummary


def contents(folder):
    splits = split(find_samples(folder))
    return [
        [(each.label, each.digest) for each in part] for part in (splits.train, splits.choose, splits.test)
    ]


def rename(old, new):
    return lambda root: (root / old).rename(root / new)


def link_elsewhere(name):
    def change(root):
        (root / name).symlink_to((root / name).rename(root.parent / "elsewhere"))

    return change


def add_clutter(root):
    for folder in (root, root / "train", root / "train" / "disc"):
        for name in ("__MACOSX", "$RECYCLE.BIN", ".ipynb_checkpoints", "@eaDir"):
            draw_shapes(folder / name, 1, seed=9)
        for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "._1.png", "labels.csv"):
            (folder / name).write_text("clutter")


def add_unlabelled_test(root):
    shutil.copytree(root / "val" / "disc", root / "test")


def add_bad_links(root):
    for name, target in {"up": root, "self": "self", "gone.png": "nowhere", "here": "."}.items():
        (root / "train" / "disc" / name).symlink_to(target)
    (root / "train" / "itself").symlink_to(".")
    os.mkfifo(root / "train" / "disc" / "pipe.png")


def add_diamonds_of_links(root):
    """Two ways down each of 40 levels."""
    folder = root / "train" / "disc"
    for _ in range(40):
        (folder / "a").mkdir()
        (folder / "b").symlink_to("a")
        folder /= "a"


@pytest.mark.parametrize(
    "change",
    [
        *(rename("val", name) for name in ("valid", "Validation", "TEST")),
        rename("train", "Training"),
        rename("train/disc/0-1.png", "train/disc/ my 写真 (1).v2.PNG"),
        rename("train/disc/0-1.png", "train/disc/really a png.JPG"),
        rename("train/disc/0-1.png", os.fsdecode(b"train/disc/caf\xe9.png")),
        *map(link_elsewhere, ("val", "train/disc", "train/disc/0-1.png")),
        add_clutter,
        add_unlabelled_test,
        add_bad_links,
        add_diamonds_of_links,
    ],
)
def test_untidy_folder_holds_what_the_clean_one_did(change, tmp_path):
    root = tmp_path / "photos"
    draw_shapes(root / "train", 6)
    draw_shapes(root / "val", 2, seed=1)
    clean = contents(root)
    change(root)
    assert contents(root) == clean


def test_data_may_be_named_from_inside_a_class(tmp_path, monkeypatch):
    clean = contents(draw_shapes(tmp_path, 6))
    monkeypatch.chdir(tmp_path / "disc")
    assert contents("..") == clean


def test_class_names_in_any_encoding_can_be_stored(tmp_path):
    root, legacy = tmp_path / os.fsdecode(b"\xff"), os.fsdecode(b"th\xe9")
    draw_shapes(root / "train", 6, labels=[normalize("NFC", "café"), legacy])
    draw_shapes(root / "val", 2, seed=1, labels=[normalize("NFD", "café"), legacy])
    summary = DataSummary.of(root, split(find_samples(root)), 4)
    assert DataSummary.model_validate_json(summary.model_dump_json()).labels == ["café", r"th\xe9"]


def test_whatever_is_left_out_or_too_small_is_named(tmp_path, capsys):
    draw_shapes(tmp_path / "train", 8, labels=["cross", "disc", "untested", "broken"])
    draw_shapes(tmp_path / "train", 3, seed=2, labels=["rare"])
    draw_shapes(tmp_path / "val", 2, seed=1, labels=["cross", "disc", "rare", "broken"])
    for path in (tmp_path / "train" / "broken").iterdir():
        path.write_text(path.name)
    shutil.copy(tmp_path / "val/disc/1-0.png", tmp_path / "train/stray.png")
    (tmp_path / "train/disc/raw.DNG").touch()
    splits = split(find_samples(tmp_path))
    load_sets([splits.train, splits.choose], splits.labels)
    lines = capsys.readouterr().err.splitlines()
    for start, name in {
        "Too few images": "rare",
        "No test images": "untested",
        "No image of these": "broken",
        "Left out": "stray.png",
        "Passed over": ".dng",
    }.items():
        assert [line.rpartition(": ")[2] for line in lines if start in line] == [name]


def photograph():
    across, down = np.meshgrid(np.linspace(0, 255, 480), np.linspace(0, 255, 360))
    return Image.fromarray(np.dstack([across, down, 255 - across]).astype(np.uint8))


@pytest.mark.parametrize("suffix", ["HEIC", "jpeg", "avif", "webp", "tif"])
def test_a_phone_held_upright_gives_an_upright_image(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photograph().save(tmp_path / f"phone.{suffix}", exif=exif.tobytes())
    upright = photograph().rotate(-90, expand=True)
    for at_least_px in (None, 64):
        image = open_upright(tmp_path / f"phone.{suffix}", at_least_px)
        assert image.height > image.width
        assert np.abs(centre_crop(image, 64, 64) - centre_crop(upright, 64, 64).astype(int)).mean() < 3


def test_mixed_sizes_depths_and_formats_give_the_same_crop(tmp_path):
    grey = ImageOps.grayscale(photograph())
    forms = {
        "a/colour.heic": grey.convert("RGB"),
        "a/small.png": grey.resize((120, 90)),
        "a/large.jpg": grey.resize((2400, 1800)),
        "b/deep.png": Image.fromarray(257 * np.asarray(grey).astype(np.uint16)),
        "b/print.jpg": grey.convert("CMYK"),
        "b/palette.gif": grey,
        "b/alpha.png": grey.convert("LA"),
    }
    for name, image in forms.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(tmp_path / name)
    images, _ = load_sets([find_samples(tmp_path).pool], ["a", "b"])
    assert len(images) == len(forms)
    assert (
        np.abs(images.pixels - centre_crop(grey.convert("RGB"), 224, 224).astype(int)).mean((1, 2, 3)).max()
        < 2
    )


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side_px", [11_400, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side_px, tmp_path, capsys):
    draw_shapes(tmp_path, 2)
    small = (tmp_path / "disc" / "0-0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side_px, side_px) + small[24:29]
    (tmp_path / "disc" / "vast.png").write_bytes(
        small[:12] + header + zlib.crc32(header).to_bytes(4) + small[33:]
    )
    images, _ = load_sets([find_samples(tmp_path).pool], ["cross", "disc", "square"])
    assert len(images) == 6
    assert (
        "vast.png: it cannot be read as an image (it is over the limit of 128 megapixels)"
        in capsys.readouterr().err
    )


def test_too_many_files_are_refused_before_any_is_read(tmp_path, monkeypatch):
    draw_shapes(tmp_path / "train", 3)
    draw_shapes(tmp_path / "val", 1, seed=1)
    monkeypatch.setattr(walk, "MOST_FILES", 12)
    assert len(find_samples(tmp_path).pool) == 9
    monkeypatch.setattr(walk, "MOST_FILES", 11)
    monkeypatch.delattr("hashlib.file_digest")
    with pytest.raises(UserError, match="limit of 11 files"):
        find_samples(tmp_path)


@pytest.mark.parametrize(("read", "limit"), [(load_table, "64 MiB"), (open_onnx, "1 GiB")])
def test_a_vast_file_is_refused_unread(read, limit):
    Path("vast").touch()
    os.truncate("vast", 1 << 40)
    with pytest.raises(UserError, match=f"limit of {limit}"):
        read(Path("vast"))


@pytest.mark.parametrize("read", [load_table, open_onnx])
def test_a_file_with_no_end_is_refused(read):
    os.mkfifo("pipe")
    with pytest.raises(UserError, match="not a regular file"):
        read(Path("pipe"))


def test_weights_beside_a_model_count_towards_its_limit():
    model = onnx.load(RELEASED / "model.onnx")
    onnx.save(model, "small.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert all(each.raw_data for each in open_onnx(Path("small.onnx")).model.graph.initializer)
    model.graph.initializer[0].dims.append(1 << 30)
    onnx.save(model, "vast.onnx")
    with pytest.raises(UserError, match="limit of 1 GiB"):
        open_onnx(Path("vast.onnx"))


def test_a_strangers_link_cannot_send_exports_elsewhere(released_run, home):
    home.mkdir()
    (released_run / "models").symlink_to(home)
    with pytest.raises(UserError, match="is a link"):
        export(released_run)
    assert not list(home.iterdir())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_device_file_reads_the_same_however_it_was_saved(encoding, newline):
    text = "# Throttles at 80 °C\n" + (RELEASED / "device.toml").read_text()
    Path("device.toml").write_text(text, encoding, newline=newline)
    assert load_device("device.toml") == load_device(RELEASED / "device.toml")


def test_the_manual_states_the_limits_that_hold():
    text = (REPOSITORY / "docs" / "images.md").read_text()
    assert f"{MOST_PIXELS // 10**6} megapixels" in text
    assert f"{walk.MOST_FILES:,}" in text
