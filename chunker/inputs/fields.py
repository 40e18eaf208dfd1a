"""The fields of a record: finding them by a path, and decoding the lists and objects that a table holds as text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
# A record, or the reason why there is none, with its line or row number.
Numbered: TypeAlias = tuple[int, Record | str]

ABSENT: Any = object()

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|,\s*dtype=[^()]*|[\w.+-]+|\S""")
_NUMPY_ONLY = re.compile(r"array|np\.\w+|,\s*dtype=[^()]*")
_LIST_STEP = re.compile(r"\.(\*|\d+)(?=\.|$)")
_BEFORE_VALUE = frozenset("[{(:,")
_AFTER_VALUE = frozenset("]}):,")


def lookup(value: Any, path: str, default: Any = None) -> Any:
    """Return what lies at a path. Dots separate keys, unless a key has them itself. A number or `*` enters a list."""
    if isinstance(value, dict):
        if path in value:
            return value[path]
        at = path.rfind(".")
        while at > 0:
            if path[:at] in value:
                return lookup(value[path[:at]], path[at + 1 :], default)
            at = path.rfind(".", 0, at)
    elif isinstance(value, list):
        step, _, rest = path.partition(".")
        if step == "*":
            found = [lookup(item, rest) for item in value] if rest else value
            return [each for items in found for each in items or ()] if "*" in rest.split(".") else found
        if step.isdecimal() and len(step) < 10 and int(step) < len(value):
            return lookup(value[int(step)], rest, default) if rest else value[int(step)]
    return default


def replaced(value: Any, path: str, new: Any) -> Any:
    """Return a copy with `new` in the place of what `lookup` finds. The path must lead somewhere, and have no `*`."""
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        at = int(step)
        return [*value[:at], replaced(value[at], rest, new) if rest else new, *value[at + 1 :]]
    key = max((key for key in value if isinstance(key, str) and is_within(path, key)), key=len)
    return value | {key: new if key == path else replaced(value[key], path[len(key) + 1 :], new)}


def is_within(path: str, outer: str) -> bool:
    """Tell whether a path is another, or goes on from it."""
    return f"{path}.".startswith(f"{outer}.")


def overlap(one: str, other: str) -> bool:
    """Tell whether two paths reach any of the same values, whichever items of lists they name."""
    one = _LIST_STEP.sub("", one)
    other = _LIST_STEP.sub("", other)
    return is_within(one, other) or is_within(other, one)


def has_column(record: Record, path: str) -> bool:
    """Tell whether a record has a path. An empty list has every path; any other needs an item that has it."""
    found = lookup(record, path, ABSENT)
    if "*" in path and isinstance(found, list) and found:
        return any(each is not None for each in found)
    return found is not ABSENT


def lacks(record: Record, path: str) -> bool:
    """Tell whether a key on the path is missing. A null or an empty list on the way is there, and says "none"."""
    if lookup(record, path, ABSENT) is not ABSENT:
        return False
    return all(lookup(record, prefix, ABSENT) for prefix in prefixes(path))


def prefixes(path: str) -> list[str]:
    """Give `a`, `a.b` and `a.b.c` for `a.b.c`."""
    return list(accumulate(path.split("."), "{}.{}".format))


def field_paths(value: Any, depth: int = 6) -> Iterator[str]:
    """Yield the paths into a record. Some come more than once."""
    if not depth:
        return
    if isinstance(value, dict):
        for name, inner in value.items():
            yield str(name)
            yield from (f"{name}.{path}" for path in field_paths(inner, depth - 1))
    elif isinstance(value, list):
        yield from (f"*.{path}" for item in value[:3] for path in field_paths(item, depth - 1))


def decode(cell: str) -> Any:
    """Parse JSON, or what pandas prints of Python and NumPy values. Raise ValueError if the cell is neither."""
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
    """Return the list or object that a cell has written out. Any other value stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return decode(cell.strip())
    return cell


def _as_python(cell: str) -> str:
    """Rewrite NumPy's `array([1, 2], dtype=int32)` and `['a' 'b']`, which Python would take for one string."""
    tokens: list[str] = []
    for token in _TOKEN.findall(cell):
        if not _NUMPY_ONLY.fullmatch(token):
            lacks_comma = tokens and tokens[-1] not in _BEFORE_VALUE and token not in _AFTER_VALUE
            tokens += [",", token] if lacks_comma else [token]
    return "".join(tokens)
