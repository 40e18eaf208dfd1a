"""Lists and objects that a table holds as text: JSON, or what pandas prints of Python and NumPy values."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|,\s*dtype=[^()]*|[\w.+-]+|\S""")
_NUMPY_ONLY = re.compile(r"array|np\.\w+|,\s*dtype=[^()]*")
_BEFORE_VALUE, _AFTER_VALUE = frozenset("[{(:,"), frozenset("]}):,")


def decode(cell: str) -> Any:
    """Raises ValueError if the cell is neither."""
    try:
        try:
            value = json.loads(cell)
        except ValueError:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                value = ast.literal_eval(_as_python(cell))
        json.dumps(value, ensure_ascii=False).encode()  # refuses sets, bytes and halves of surrogate pairs
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(error) from None
    return value


def container_in(cell: Any) -> Any:
    """The list or object that a cell has written out. Any other value stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return decode(cell.strip())
    return cell


def _as_python(cell: str) -> str:
    """NumPy prints `array([1, 2], dtype=int32)` and `['a' 'b']`, which Python would read as one string."""
    tokens: list[str] = []
    for token in _TOKEN.findall(cell):
        if not _NUMPY_ONLY.fullmatch(token):
            lacks_comma = tokens and tokens[-1] not in _BEFORE_VALUE and token not in _AFTER_VALUE
            tokens += [",", token] if lacks_comma else [token]
    return "".join(tokens)
