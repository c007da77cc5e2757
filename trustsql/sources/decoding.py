"""Copies a text file into UTF-8, with one kind of line end and no lines of only spaces.

DuckDB cannot do this itself. Without an extension it lacks most encodings, it refuses mixed line
ends and lines of spaces, and with `strict_mode = false` it drops cells silently.
"""

import gzip
import re
import zlib
from functools import partial
from io import IncrementalNewlineDecoder
from typing import TextIO

from trustsql.errors import TrustError, UsageError
from trustsql.sources.file_source import FileSource

_CHUNK_BYTES = 2**20
_BLANK_LINE = re.compile(r"\n[ \t\xa0]+(?=\n)")


def write_decoded(file: FileSource, out: TextIO) -> None:
    """A byte-order mark tells the encoding, or else the user does. It is never guessed."""
    import webencodings  # only text files need it

    if webencodings.lookup(file.encoding) is None:
        raise UsageError(
            f"There is no encoding named '{file.encoding}'. Some are windows-1252, windows-1250,"
            " windows-1251, macintosh, shift_jis, gbk, big5, euc-kr and utf-16le."
        )
    line_ends, lines, rest = IncrementalNewlineDecoder(None, translate=True), 0, ""
    try:
        with (gzip.open if file.path.suffix.lower() == ".gz" else open)(file.path, "rb") as stream:
            chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
            for text in webencodings.iter_decode(chunks, file.encoding, errors="strict")[0]:
                lines += text.count("\n")
                # The unfinished line waits, in case it turns out to be blank.
                whole, end, last = (rest + line_ends.decode(text)).rpartition("\n")
                out.write(_BLANK_LINE.sub("\n", whole + end).removesuffix(end))
                rest = end + last
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start) + 1
        raise wrong_encoding(file, line) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TrustError(
            f"'{file.name}' is damaged or cut short: {error}.", code="malformed_file"
        ) from error
    out.write(rest if rest.strip() else "\n")


def wrong_encoding(file: FileSource, line: int, likely: str = "windows-1252") -> TrustError:
    return TrustError(
        f"Line {line} of '{file.name}' is not in the encoding {file.encoding}, and a guess could"
        f" give wrong letters. Name the file's encoding, as in {file.asking('encoding', likely)},"
        " or save it as UTF-8.",
        code="malformed_file",
    )
