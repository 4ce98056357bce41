"""The code in the README, the manual and the docstrings runs. `make docs` runs the gallery."""

import doctest
import re
from pathlib import Path

import pytest

import sklearn_gpulock
from sklearn_gpulock import metrics
from sklearn_gpulock._estimators.base import CenterClusterer

from .estimators.helpers import run_python

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def code_in(page):
    return "\n".join(PYTHON_BLOCK.findall(page.read_text(encoding="utf-8")))


PAGES = [ROOT / "README.md", *filter(code_in, sorted(ROOT.glob("docs/*.md")))]
PUBLIC = [getattr(module, name) for module in (sklearn_gpulock, metrics) for name in module.__all__]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs_without_warnings(page, tmp_path, monkeypatch):
    code = code_in(page)
    if "sklearn.callback" in code:
        pytest.importorskip("sklearn.callback")
    monkeypatch.chdir(tmp_path)
    run_python(code, PYTHONWARNINGS="error::UserWarning")


@pytest.mark.parametrize(
    "public", [CenterClusterer, *filter(callable, PUBLIC)], ids=lambda public: public.__name__
)
def test_docstring_examples(public):
    runner = doctest.DocTestRunner(verbose=False)
    for test in doctest.DocTestFinder().find(public, module=False):
        runner.run(test)
    assert runner.failures == 0


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"]\(([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []
