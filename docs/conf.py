"""Sphinx settings."""

project = "skfrna"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "tuple"}
napoleon_use_ivar = True


def setup(app):
    def skip_scikit_learns_methods(app, what, name, member, skip, options):
        return True if str(getattr(member, "__module__", "")).startswith("sklearn") else None

    app.connect("autodoc-skip-member", skip_scikit_learns_methods)
