"""A delivery's files on disk: in one zip, as plain text, or gzipped one by one."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Literal, cast

import polars as pl
from isal import igzip

from loanscore.parallel import ahead
from loanscore.workspace import atomic_path

Packing = Literal["zip", "text", "gzip"]


def packed_names(zip_name: str, members: Iterable[str], packing: Packing) -> list[str]:
    if packing == "zip":
        return [zip_name]
    return [f"{name}.gz" if packing == "gzip" else name for name in members]


def pack(
    paths: list[Path], members: Mapping[str, Iterable[pl.DataFrame]], packing: Packing
) -> None:
    """Write `members` to the paths that `packed_names` gave. The bytes hold no time stamp."""
    if packing == "zip":
        with (
            atomic_path(paths[0]) as scratch,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for name, frames in members.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    _write_lines(frames, member)
        return
    for path, (name, frames) in zip(paths, members.items(), strict=True):
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            if packing == "gzip":
                with igzip.IGzipFile(name, "wb", fileobj=file, mtime=0) as compressed:
                    _write_lines(frames, cast(IO[bytes], compressed))
            else:
                _write_lines(frames, file)


def _write_lines(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Spelling and compressing a batch take as long as drawing the next ones."""

    def write(frame: pl.DataFrame) -> None:
        lines = io.BytesIO()
        frame.write_csv(
            lines, separator="|", include_header=False, quote_style="never", float_precision=2
        )
        file.write(lines.getbuffer())

    list(ahead(write, frames, workers=1, lead=4))
