"""What is said when an extra, a GPU or a part of the system cannot be used."""

import errno
import os
import sys
import tempfile
import types
import warnings
from pathlib import Path

import pytest

import fmeasure_keras as fk
from fmeasure_keras import _backend
from fmeasure_keras.models import _placement
from fmeasure_keras.models._text_encoder import load_text_encoder
from fmeasure_keras.study._memory import check_room_for_labels

from support import ON_TENSORFLOW

pytestmark = [pytest.mark.backend, pytest.mark.smoke]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def put_first_on_the_path(package, **modules):
        (tmp_path / package).mkdir()
        for name, source in modules.items():
            (tmp_path / package / f"{name}.py").write_text(source)
        # Setting each first makes monkeypatch remove the stand-in afterwards.
        for name in [package, *(f"{package}.{module}" for module in modules)]:
            monkeypatch.setitem(sys.modules, name, None)
            del sys.modules[name]
        monkeypatch.syspath_prepend(tmp_path)

    return put_first_on_the_path


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import what_it_needs", "ModuleNotFoundError: No module named 'what_it_needs'"),
        ("from keras import gone", "ImportError: cannot import name 'gone'"),
        ("raise RuntimeError('a clash')", "RuntimeError: a clash"),
    ],
)
def test_a_broken_extra_is_not_called_absent(source, cause, install):
    install("keras_hub", __init__=source)
    with pytest.raises(ImportError, match=f"installed but fails to import .{cause}"):
        fk.models.load_backbone("resnet_18_imagenet")


def test_tfds_cannot_hide_that_it_failed_to_import(install):
    swallowing = "try:\n from . import public_api\nexcept Exception:\n pass"
    install("tensorflow_datasets", __init__=swallowing, public_api="raise TypeError('protobuf')")
    with pytest.raises(ImportError, match=r"fails to import \(TypeError: protobuf\).*\[tfds\]"):
        fk.data.load_tfds("voc/2007")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """The file that an NVIDIA driver would make, on a Linux machine whose backend sees no GPU."""
    monkeypatch.setattr(_backend, "list_gpus", list)
    monkeypatch.setattr(_placement, "_NVIDIA_DRIVER", tmp_path / "version")
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "version"


def test_only_an_unused_driver_is_explained(driver, monkeypatch, capsys):
    def said(device):
        assert _placement.choose_placement(device, False).devices == ("cpu:0",)
        return capsys.readouterr().err

    assert said("auto") == ""
    driver.touch()
    assert said("cpu") == ""
    install = "pip install 'tensorflow[and-cuda]'" if ON_TENSORFLOW else "pip install 'jax[cuda12]'"
    assert install in said("auto")
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert "WSL2" in said("auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "CUDA_VISIBLE_DEVICES='-1' hides every GPU" in said("auto")
    with pytest.raises(ValueError, match=r"is absent.*hides every GPU"):
        _placement.choose_placement("gpu", False)


def test_a_denied_folder_is_tried_once_on_windows(tmp_path, monkeypatch):
    """There `tempfile` takes a denial for a name that is in use, and tries another."""
    attempts = []

    def denying(create):
        def attempt(path, *args, **kwargs):
            if tmp_path not in Path(path).parents:
                return create(path, *args, **kwargs)
            attempts.append(path)
            assert len(attempts) < 5
            raise PermissionError(errno.EACCES, "Access is denied")

        return attempt

    monkeypatch.setattr(tempfile, "_O_TMPFILE_WORKS", False)
    monkeypatch.setattr(tempfile, "_os", types.SimpleNamespace(**vars(os) | {"name": "nt"}))
    for module in (os, tempfile._os):
        monkeypatch.setattr(module, "mkdir", denying(module.mkdir))
        monkeypatch.setattr(module, "open", denying(module.open))
    with pytest.raises(PermissionError, match="Nothing can be written"):
        fk.compare(out=tmp_path)


def test_memory_is_checked_where_swap_cannot_be_read(monkeypatch):
    def disabled():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr("psutil.swap_memory", disabled)
    check_room_for_labels(10, 10)
    with pytest.raises(MemoryError):
        check_room_for_labels(10**9, 10**5)


def test_a_text_encoder_names_the_package_that_windows_lacks(install, monkeypatch):
    install("keras_hub", __init__="")
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    with pytest.raises(ImportError, match=r"needs tensorflow-text.*WSL2"):
        load_text_encoder("bert_tiny_en_uncased")


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_only_the_packages_own_deprecated_calls_fail_a_test(category):
    with warnings.catch_warnings(record=True) as shown:
        warnings.warn_explicit("Old.", category, "a.py", 1, module="sklearn.utils")
        with pytest.raises(category):
            warnings.warn_explicit("Old.", category, "a.py", 1, module="fmeasure_keras.rules._scan")
    assert len(shown) == 1
