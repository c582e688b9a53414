import io
import json
import sys
import unicodedata

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from mimo_jax.data import folder, images, own, tfds_catalog
from mimo_jax.errors import UsageError
from tests.support import ROOT, write_photos


def write(root, *names, count=1):
    for name in names:
        for number in range(count):
            path = root / name.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            seed = list(str(path).encode())
            Image.fromarray(np.random.default_rng(seed).integers(0, 256, (9, 7, 3), np.uint8)).save(
                path
            )


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(tmp_path / "a.png", exif=exif)
    assert images.read(tmp_path / "a.png", (3, 2, 1))[..., 0].tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize(
    ("mode", "value", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), [255, 0, 0]),
        ("L", 128, [128] * 3),
        ("1", 1, [255] * 3),
        ("RGBA", (0, 0, 255, 0), [255] * 3),
        ("F", 0.2, [51] * 3),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, value, expected):
    Image.new(mode, (5, 3), value).save(tmp_path / "a.tiff")
    assert images.read(tmp_path / "a.tiff", (2, 2, 3))[0, 0].tolist() == expected


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.uint16([[0, 257, 32896, 65535]])).save(tmp_path / "a.png")
    assert images.read(tmp_path / "a.png", (1, 4, 3))[0, :, 0].tolist() == [0, 1, 128, 255]


def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (13_000, 10_000)).save(tmp_path / "huge.png")
    with pytest.raises(UsageError, match="huge.png: over 120 megapixels"):
        images.read(tmp_path / "huge.png", (8, 8, 3))


def test_extensions_in_any_case(tmp_path, capsys):
    write(tmp_path, "a.JPG", "b.jpeg", "deeper/c.PnG")
    (tmp_path / "notes.txt").write_text("")
    (tmp_path / "deeper" / "loop").symlink_to(tmp_path)
    assert [path.name for path in images.walk(tmp_path)] == ["a.JPG", "b.jpeg", "c.PnG"]
    assert "such as notes.txt" in capsys.readouterr().err


def test_litter_is_no_class(tmp_path, capsys):
    write(
        tmp_path, "cat/{}.png", "dog/{}.png", "train/{}.png", ".ipynb_checkpoints/{}.png", count=10
    )
    write(tmp_path, "lonely/0.png")
    for name in (".DS_Store", "cat/._0.png"):
        (tmp_path / name).write_text("litter")
    (tmp_path / "empty").mkdir()
    dataset = folder.load(tmp_path, 8)
    assert dataset.classes == ("cat", "dog", "lonely", "train")
    assert np.bincount(dataset.train.labels).tolist() == [9, 9, 1, 9]
    own.describe(dataset)
    err = capsys.readouterr().err
    assert "empty has no images" in err and "no score, for: lonely" in err


def test_a_folders_drawn_split_is_the_one_that_released_runs_have(tmp_path):
    stored = json.loads((ROOT / "tests/formats/folder_format_1/run.json").read_text())["data"]
    assert folder.load(write_photos(tmp_path), 8).test.digest() == stored["test_digest"]


def test_every_split_has_the_training_numbering(tmp_path, capsys):
    decomposed = unicodedata.normalize("NFD", "Éléphant")
    write(tmp_path, "Train/ant/0.png", "Train/bee/0.png", "Train/éléphant/0.png", "valid/bee/0.png")
    write(tmp_path, f"test/{decomposed}/0.png", "test/bee/0.png")
    (tmp_path / "test/bee/1.png").write_bytes((tmp_path / "Train/bee/0.png").read_bytes())
    dataset = folder.load(tmp_path, 8)
    assert dataset.classes == ("ant", "bee", "éléphant")
    assert (sorted(dataset.test.labels), list(dataset.val.labels)) == ([1, 1, 2], [1])
    own.describe(dataset)
    assert "1 of the test images are also in train" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ((), "no images in class folders"),
        (("{}.png",), "no images in class folders"),
        (("cat/{}.png",), "at least two classes"),
        (("test/cat/{}.png",), "no train/"),
        (("train/a/{}.png", "train/b/{}.png", "test/c/{}.png"), "'c' that train/ lacks"),
    ],
)
def test_a_folder_that_cannot_train_says_why(tmp_path, names, cause):
    write(tmp_path, *names, count=10)
    with pytest.raises(UsageError, match=cause):
        folder.load(tmp_path, 8)


def test_all_unreadable_files_are_named_at_once(tmp_path):
    write(tmp_path, "cat/{}.png", "dog/{}.png", count=10)
    (tmp_path / "cat/text.jpg").write_text("not a picture")
    (tmp_path / "dog/3.png").write_bytes((tmp_path / "dog/3.png").read_bytes()[:90])
    with pytest.raises(UsageError, match=r"(?s)text\.jpg.*3\.png"):
        folder.load(tmp_path, 8)


def test_too_many_pixels_are_refused_with_a_size_that_fits():
    with pytest.raises(UsageError, match="Set data.size=163 or less"):
        own.blank_images(100_000, 224)


class GreyLevels(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        label = tfds.features.ClassLabel(names=["dark", "light"])
        features = {"image": tfds.features.Image(shape=(None, None, 1)), "label": label}
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for n in range(250):  # More than one Parquet batch.
            Image.new("L", (5 + n % 9, 6), 200 * (n % 2)).save(file := io.BytesIO(), "png")
            yield n, {"image": file.getvalue(), "label": n % 2}


class NeedsTensorflow(GreyLevels):
    def _generate_examples(self):
        raise ModuleNotFoundError("No module named 'tensorflow'")


def test_a_tfds_dataset_needs_no_array_record(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record.python", None)  # As on macOS.
    dataset = tfds_catalog.load("grey_levels", None, 8)
    assert (dataset.classes, dataset.train.size, dataset.test.size) == (("dark", "light"), 226, 24)
    np.testing.assert_array_equal(dataset.train.images[:, 0, 0, 2], 200 * dataset.train.labels)
    with pytest.raises(UsageError, match="needs TensorFlow"):
        tfds_catalog.load("needs_tensorflow", None, 8)
