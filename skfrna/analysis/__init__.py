"""A study's analysis: what was asked, each stage, and what it found. :class:`skfrna.Study` is its public face."""
