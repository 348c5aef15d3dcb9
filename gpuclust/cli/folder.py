"""Results reach their place whole or not at all, and replace only earlier results.

A run writes into a hidden draft folder inside DIR. Renaming that folder is the commit. Until then the earlier
results are untouched; after it the new ones are complete on disk, and whichever command next opens DIR
finishes moving them up, should this one be killed first.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa

from gpuclust.cli.errors import CommandError, listed

RECORD = "run.json"
RESULTS = ("labels.csv", "labels.parquet", "profile.csv", "report.html", "model.json", "model.npz", RECORD)

_DRAFT, _COMMITTED = ".gpuclust-draft-", ".gpuclust-committed"


def local_file(path: Path, mode: str = "rb") -> pa.NativeFile:
    """Given a name as text, Arrow might take it for a URL, expand a tilde, or fail to encode it."""
    return pa.OSFile(os.fsencode(path.absolute()), mode)


@contextmanager
def results_folder(folder: Path, overwrite: bool, source: Path | None) -> Iterator[Path]:
    """A draft folder, whose files move into `folder` if the block ends well."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise CommandError(f"{folder} is not a folder. Give --out a folder's name.")
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    draft = folder / f"{_DRAFT}{os.getpid()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        finish_commit(folder)
        _check_replaceable(folder, overwrite, source)
        _remove_abandoned_drafts(folder)
        draft.mkdir()
        yield draft
        for path in draft.iterdir():
            _flush(path)
        _check_replaceable(folder, overwrite, source)  # a long run may have been overtaken
        draft.rename(folder / _COMMITTED)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise
    try:
        finish_commit(folder)
    except (KeyboardInterrupt, SystemExit):
        finish_commit(folder)
        raise


def finish_commit(folder: Path) -> None:
    """Move committed results into place. The record goes last, so this can be done again from any point."""
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    if names := recorded_files(committed):
        for name in recorded_files(folder) - names:
            (folder / name).unlink(missing_ok=True)
        for name in RESULTS:
            if (committed / name).exists():
                (committed / name).replace(folder / name)
    committed.rmdir()


def recorded_files(folder: Path) -> set[str]:
    """The files that an earlier run wrote here, going by its record."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return set(RESULTS).intersection(record["files"]) if record["program"] == "gpuclust" else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@contextmanager
def result_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A draft file, which becomes `path` if the block ends well."""
    if path.exists() and not path.is_file():
        raise CommandError(f"{path} is not an ordinary file. Give --out a file's name, such as labels.csv.")
    if os.path.lexists(path) and not overwrite:
        raise CommandError(f"{path} exists. Pass --overwrite to replace it, or choose another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.parent / f"{_DRAFT}{os.getpid()}"
    draft.mkdir()
    try:
        yield draft / path.name
        _flush(draft / path.name)
        (draft / path.name).replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _check_replaceable(folder: Path, overwrite: bool, source: Path | None) -> None:
    present = {name for name in RESULTS if os.path.lexists(folder / name)}
    if source and any((folder / name).resolve() == source.resolve() for name in present):
        raise CommandError(f"The results would replace the input, {source}. Choose another --out.")
    if foreign := present - recorded_files(folder):
        raise CommandError(
            f"{folder} holds {listed(sorted(foreign))}, which gpuclust did not write and will not replace. "
            "Choose another --out."
        )
    if present and not overwrite:
        raise CommandError(
            f"{folder} holds earlier results. Pass --overwrite to replace them, or choose another --out."
        )


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{_DRAFT}*"):
        owner = draft.name.removeprefix(_DRAFT)
        # In containers, each run may have the same process id.
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(draft, ignore_errors=True)


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
