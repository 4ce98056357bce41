"""Sphinx settings. `make docs` builds the manual, and runs every example, without a network."""

import dask

import sklearn_gpulock

project = "sklearn_gpulock"
release = sklearn_gpulock.__version__
project_copyright = "the sklearn_gpulock developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_gallery.gen_gallery",
]
default_role = "literal"
smartquotes = False
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "NumberOfCodeLinesSortKey",
    "run_stale_examples": True,
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}
# The theme installs a log handler that would print all of the example cluster's chatter.
dask.config.set({"logging.distributed": "warning"})

html_theme = "furo"
html_title = f"{project} {release}"
