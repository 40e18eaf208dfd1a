"""The encoding in which a text file was saved."""

import codecs
from collections.abc import Iterable

UTF_8 = "utf-8"
_LEAST_BYTES = 100  # with fewer, chardet takes UTF-16 for binary data


def encoding_of(chunks: Iterable[bytes]) -> str:
    """Name the encoding of a file, going by the first of its chunks that is not plain ASCII."""
    data = next((chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk), b"")
    fits_utf_8 = _is_mostly_utf_8(data)
    if fits_utf_8 and b"\0" not in data:
        return UTF_8
    import chardet  # slow to import, and most files are UTF-8

    data *= 1 + _LEAST_BYTES // len(data)
    # Among all encodings that it knows, it takes some Windows files for rare ones.
    found = chardet.detect(data, max_bytes=len(data), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    name = codecs.lookup(found["encoding"] or UTF_8).name
    return UTF_8 if fits_utf_8 and not name.startswith(("utf-16", "utf-32")) else name


def _is_mostly_utf_8(data: bytes) -> bool:
    """Count UTF-8 with a damaged byte as UTF-8, so that it is refused, and not misread as another encoding."""
    text = data.decode(errors="replace")
    if "\ufffd" not in text:
        return True
    faults = text.count("\ufffd") - data.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii > 2 * faults
