"""Runs a command, and turns expected failures into one line and an exit status."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from crosslab.cli.arguments import make_parser
from crosslab.collector import collect_rarely
from crosslab.errors import EngineError, UserError


def main(arguments: Sequence[str] | None = None) -> int:
    collect_rarely()
    try:
        options = make_parser().parse_args(arguments)
        # Imported only now, so that `--help` does not wait for torch.
        status: int = import_module(f"crosslab.cli.{options.command}_command").run(options)
    except UserError as error:
        return _fail(error, 2)
    except (EngineError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    return status


def _fail(error: object, status: int) -> int:
    print(f"crosslab: {error}", file=sys.stderr)
    return status
