"""Decoding Universal Binary JSON, as XGBoost writes it."""

from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(content: bytes) -> Any:
    """Return the document as plain lists, dicts, texts and numbers. Raise ValueError if it is malformed."""
    return _Reader(content).value()


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in _NUMBERS:
            return self._numbers(marker, 1)[0]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._list()
        if marker == b"{":
            members = {}
            while not self._accept(b"}"):
                name = self._text()
                members[name] = self.value()
            return members
        return _CONSTANTS[marker]

    def _list(self) -> list[Any]:
        marker = self._take(1) if self._accept(b"$") else None
        if self._accept(b"#"):
            count = self.value()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        items = []
        while not self._accept(b"]"):
            items.append(self.value())
        return items

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        kind = np.dtype(_NUMBERS[marker])
        return list(np.frombuffer(self._take(count * kind.itemsize), kind).tolist())

    def _text(self) -> str:
        return self._take(self.value()).decode()

    def _accept(self, marker: bytes) -> bool:
        is_next = self._content.startswith(marker, self._position)
        self._position += is_next
        return is_next

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._content) - self._position:
            raise ValueError("it ends too early")
        self._position += size
        return self._content[self._position - size : self._position]
