"""Byte and text streams: decompression, decoding and size limits."""

import gzip
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from lfstudio.core.errors import InputError
from lfstudio.core.settings import MAX_LINE_LENGTH, MAX_UNPACKED_RATIO, UNPACKED_ALLOWANCE

_BLOCK_SIZE = 2**16
# Unicode and Excel's code pages. Unrestricted, chardet misreads short files as rarer encodings.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("gb18030", "big5", "cp932", "cp949", "mac-roman"),
)


def get_format_suffix(path: Path) -> str:
    """
    >>> get_format_suffix(Path("Chats.CSV.gz"))
    '.csv'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_decompressed_size(path: Path, size: int, compressed_size: int) -> None:
    """Reject a decompression bomb."""
    max_size = max(UNPACKED_ALLOWANCE, MAX_UNPACKED_RATIO * compressed_size)
    if size > max_size:
        raise InputError(
            f"{path} decompresses to more than {max_size // 10**6:,} MB, the limit for a file of "
            "its size. If it is a real corpus, save it as uncompressed CSV or JSON Lines."
        )


def open_binary(path: Path) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(path) if is_compressed(path) else path.open("rb")


def open_text(path: Path) -> TextIO:
    """Open `path` in its detected encoding, with universal newlines."""
    encoding = chardet.detect(_read_sample(path), include_encodings=_ENCODINGS)["encoding"]
    return io.TextIOWrapper(open_binary(path), encoding or "utf-8")


def read_lines(file: TextIO, path: Path) -> Iterator[str]:
    """Yield lines without ever buffering one longer than MAX_LINE_LENGTH."""
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
        if len(line) > MAX_LINE_LENGTH:
            problem = f"is longer than the limit of {MAX_LINE_LENGTH:,} characters."
            raise InputError(f"{path}, line {number} {problem} Shorten or remove it.")
        yield line


def _read_sample(path: Path) -> bytes:
    """Return the first non-ASCII block. Reading to the end rejects a bomb before it is parsed."""
    # Given the start of a file that is ASCII there, chardet garbles the UTF-8 that follows.
    sample = b""
    compressed_size = path.stat().st_size
    with open_binary(path) as file:
        while block := file.read(_BLOCK_SIZE) + file.readline(_BLOCK_SIZE):
            check_decompressed_size(path, file.tell(), compressed_size)
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
    return sample
