"""Stored files: written whole or not at all, versioned, and read without running code."""

import io
import json
import os
import pickle
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crosslab.errors import UserError

FORMAT = 1
type Document = dict[str, Any]
_DRAFT = ".writing-"


class Damaged(UserError):
    pass


def write_json(path: Path, document: Document) -> None:
    text = json.dumps({"format": FORMAT} | document, indent=1, allow_nan=False)
    write_atomically(path, text.encode() + b"\n")


def read_json(path: Path) -> Document:
    return parse_json(path, path.read_bytes())


def parse_json(path: Path, text: str | bytes) -> Document:
    """`path` is where the text came from."""
    try:
        return _checked(path, json.loads(text))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"{path} is damaged: {error}") from None


def write_checkpoint(path: Path, document: Document, keep_as: Path | None = None) -> None:
    import torch  # which a report does not wait for

    buffer = io.BytesIO()
    torch.save({"format": FORMAT} | document, buffer)
    write_atomically(path, buffer.getvalue(), keep_as)


def read_checkpoint(path: Path) -> Document:
    import torch

    content = io.BytesIO(path.read_bytes())
    try:
        if zipfile.ZipFile(content).testzip():  # torch does not look at the checksums
            raise zipfile.BadZipFile
        content.seek(0)
        document = torch.load(content, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError:
        raise Damaged(f"{path} is damaged, or holds more than tensors and plain data") from None
    return _checked(path, document)


def _checked(path: Path, document: object) -> Document:
    if not isinstance(document, dict) or "format" not in document:
        raise UserError(f"{path} was not written by crosslab")
    if document["format"] != FORMAT:
        raise UserError(
            f"{path} has format {document['format']}, and this crosslab reads {FORMAT}; upgrade it"
        )
    return document


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and name the file if the disk is full."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """`keep_as` takes the file that is replaced."""
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=_DRAFT) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_as and path.exists():
            path.replace(keep_as)
        draft.replace(path)


def write_new(path: Path, content: bytes) -> None:
    """For the `--out` of an export, which may only replace its own repeat."""
    if path.is_dir() or (path.exists() and path.read_bytes() != content):
        raise UserError(f"{path} already exists; remove it, or change --out")
    write_atomically(path, content)


def is_whole(path: Path) -> bool:
    return not path.name.startswith(_DRAFT)


def remove_drafts(*folders: Path) -> None:
    """They are what a kill during a write leaves. Only the sole writer of a folder may call it."""
    for folder in folders:
        for draft in folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(draft)
