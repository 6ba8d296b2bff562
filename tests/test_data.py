import csv
import shutil

import numpy as np
import pytest
from conftest import draw_shapes
from PIL import Image, UnidentifiedImageError

from edgenas.data.decode import centre_crop, open_upright
from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.errors import UserError
from edgenas.units import parse_bytes, parse_latency_ms, parse_percent


def digests(splits):
    return [
        [(each.label, each.digest) for each in part] for part in (splits.train, splits.choose, splits.test)
    ]


def test_every_image_form_loads_upright(shared_data):
    folder = shared_data / "image-forms"
    for row in csv.DictReader((folder / "forms.tsv").read_text().splitlines(), delimiter="\t"):
        image = open_upright(folder / row["file"])
        assert (image.mode, image.size) == ("RGB", (int(row["upright_width"]), int(row["upright_height"]))), (
            row
        )
    upright, *others = (
        centre_crop(open_upright(path), 32, 32).astype(int) for path in sorted(folder.glob("exif-L*"))
    )
    assert max(np.abs(other - upright).mean() for other in others) < 3
    assert open_upright(folder / "pillow-16bit.MM.cropped.tif").getextrema()[0][1] > 0


def test_deep_grey_keeps_its_shades(tmp_path):
    ramp = np.arange(256).reshape(16, 16)
    Image.fromarray((257 * ramp).astype(np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray((ramp / 255).astype(np.float32)).save(tmp_path / "float.tif")
    for name in ("deep.png", "float.tif"):
        assert (np.asarray(open_upright(tmp_path / name))[..., 1] == ramp).all()


def test_postscript_is_not_run_whatever_its_name(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "trap.jpg", "EPS")
    with pytest.raises(UnidentifiedImageError):
        open_upright(tmp_path / "trap.jpg")


def test_hidden_colours_do_not_show(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert open_upright(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_crop_is_a_resize_then_the_middle():
    random = np.random.default_rng(0)
    for _ in range(30):
        height, width, side = random.integers([1, 1, 8], [200, 200, 100]).tolist()
        image = Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))
        scale = side / min(height, width)
        resized = np.asarray(
            image.resize((round(width * scale), round(height * scale)), Image.Resampling.BILINEAR)
        )
        top, left = ((size - side) // 2 for size in resized.shape[:2])
        assert (
            np.abs(
                centre_crop(image, side, side) - resized[top : top + side, left : left + side].astype(int)
            ).max()
            <= 1
        )


def test_untidy_folder_splits_like_a_clean_one(tmp_path):
    clean = draw_shapes(tmp_path / "clean", 20)
    untidy = shutil.copytree(clean, tmp_path / "untidy")
    (untidy / "disc" / "day 2").mkdir()
    for index, path in enumerate(sorted((untidy / "disc").glob("*.png"))[:9]):
        path.rename(untidy / "disc" / "day 2" / f"снимок {index}.PNG")
    shutil.copy(untidy / "cross" / "0-1.png", untidy / "cross" / "copy.png")
    shutil.copytree(clean / "disc", untidy / "__MACOSX" / "disc")
    for name in ("Thumbs.db", ".DS_Store", "._0-1.png", "notes.txt"):
        (untidy / "cross" / name).write_text("clutter")
    (untidy / "square" / "loop").symlink_to(untidy)
    assert digests(split(find_samples(untidy))) == digests(split(find_samples(clean)))


def test_more_images_move_none_across_a_split(tmp_path):
    before = digests(split(find_samples(draw_shapes(tmp_path, 60))))
    after = digests(split(find_samples(draw_shapes(tmp_path, 30, seed=1))))
    assert all(set(old) < set(new) for old, new in zip(before, after, strict=True))
    assert len({digest for part in after for _, digest in part}) == sum(map(len, after)) == 270


def test_copies_never_straddle_a_split_and_conflicts_are_named(tmp_path, capsys):
    draw_shapes(tmp_path / "Train", 10)
    draw_shapes(tmp_path / "Validation", 3)  # its first images are also in Train
    shutil.copy(tmp_path / "Train/disc/0-9.png", tmp_path / "Train/cross/mislabelled.png")
    splits = split(find_samples(tmp_path))
    assert len(splits.test) == 9
    assert not {each.digest for each in splits.test} & set(splits.seen_digests)
    assert len(splits.seen_digests) == 30 - 3 - 1
    assert "mislabelled.png" in capsys.readouterr().err


def test_a_class_may_be_called_train(tmp_path):
    assert split(find_samples(draw_shapes(tmp_path, 5, labels=("bus", "car", "train")))).labels == [
        "bus",
        "car",
        "train",
    ]


def test_corrupt_images_are_skipped_and_named(tmp_path, capsys):
    draw_shapes(tmp_path, 5)
    (tmp_path / "disc" / "cut.png").write_bytes((tmp_path / "disc" / "0-0.png").read_bytes()[:300])
    (tmp_path / "disc" / "empty.jpg").touch()
    images, _ = load_sets([find_samples(tmp_path).pool], ["cross", "disc", "square"])
    assert np.bincount(images.labels).tolist() == [5, 5, 5]
    log = capsys.readouterr().err
    assert log.count("cut.png:") == log.count("empty.jpg:") == 1


def test_class_found_only_in_val_is_named(tmp_path):
    draw_shapes(tmp_path / "train", 5, labels=("a", "b"))
    draw_shapes(tmp_path / "val", 5, seed=1, labels=("a", "b", "stranger"))
    with pytest.raises(UserError, match="stranger"):
        split(find_samples(tmp_path))


def test_budgets_read_as_people_type_them():
    assert [parse_latency_ms(text) for text in ("2ms", "2 MS", "0.002s", "500fps", "2000us", "2")] == [2] * 6
    assert [parse_bytes(text) for text in ("20MB", "20 MiB", ".5gb")] == [20_000_000, 20 << 20, 500_000_000]
    assert [parse_percent(text) for text in ("90", "90 %", "0.9%")] == [90, 90, 0.9]


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_latency_ms, text) for text in ("", "0ms", "-1ms", "nan", "1e999", "2,5ms", "2MB")]
    + [(parse_bytes, "20"), (parse_percent, "0.9"), (parse_percent, "101")],
)
def test_unclear_budgets_are_refused(parse, text):
    with pytest.raises(UserError):
        parse(text)
