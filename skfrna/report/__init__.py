"""The whole study behind the ``skfrna`` command: from files to tables, saved models and a report."""
