"""`show_versions` says what is installed, and why a GPU can or cannot be used."""

import re

import pytest
import sklearn

import sklearn_gpulock
from sklearn_gpulock import _versions

from .estimators.helpers import run_python


def test_without_cupy_it_lists_versions_and_the_cure():
    report = run_python("""
        import sys
        sys.modules["cupy"] = None
        import sklearn_gpulock
        sklearn_gpulock.show_versions()
    """)
    rows = [line.split() for line in report.splitlines()]
    assert ["sklearn_gpulock", sklearn_gpulock.__version__] in rows
    assert ["sklearn", sklearn.__version__] in rows
    assert re.search("No GPU can be used: CuPy cannot be imported.*install.*cuda13", report)


def test_it_lists_the_cards_and_names_the_usable_one(monkeypatch, capsys):
    monkeypatch.setattr(_versions, "describe_gpus", lambda: {"cuda:0": "old", "cuda:1": "new"})
    monkeypatch.setattr(_versions, "find_gpu", lambda wanted: 1)
    sklearn_gpulock.show_versions()
    assert re.search("cuda:0 +old\ncuda:1 +new\n\ncuda:1 can be used", capsys.readouterr().out)


@pytest.mark.gpu
def test_it_describes_a_real_gpu(capsys):
    sklearn_gpulock.show_versions()
    assert re.search(r"CuPy .*cuda:\d+ can be used", capsys.readouterr().out, re.DOTALL)
