"""The ``skfrna`` command: arguments and files in, messages out."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from skfrna.cli.arguments import make_parser
from skfrna.cli.messages import in_command_terms, notes_to_standard_error

# What a shell reports for a process that Ctrl-C has ended.
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = make_parser().parse_args(argv)
    arguments.line = ["skfrna", *(sys.argv[1:] if argv is None else argv)]
    # Importing scikit-learn and drawing make a million objects, none of them garbage.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with notes_to_standard_error(arguments):
            # Imported late, so that --help answers at once.
            import_module(f"skfrna.cli.{arguments.command}").main(arguments)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print("skfrna:", in_command_terms(error, arguments), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("skfrna: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    finally:
        gc.set_threshold(*thresholds)
    return 0
