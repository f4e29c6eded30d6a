"""What must happen before anything in the process starts OpenGL."""

from contextlib import suppress
from importlib import import_module


def prepare_for_opengl() -> None:
    """Importing Triton crashes once Mesa's LLVM is loaded, and torch imports it on first need."""
    with suppress(ImportError):
        import_module("triton")
