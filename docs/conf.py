"""`make docs` builds these pages, and the reference from the docstrings."""

project = "satrnn"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary"]
html_theme = "furo"
html_show_copyright = False
default_role = "literal"
templates_path = ["templates"]
exclude_patterns = ["templates"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autodoc_typehints = "none"  # each docstring gives the types, with their shapes
numpydoc_show_class_members = False
