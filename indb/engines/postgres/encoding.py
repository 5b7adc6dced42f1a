"""Text for a database whose encoding, such as LATIN1, lacks some characters."""

import codecs
import json

SUBSTITUTE = "\x1a"
"""Replaces a character that the database's encoding lacks, so that the text matches none of the database's."""

_LOOKALIKES = {"–": "-", "—": "-", "−": "-", "…": "...", "×": "*", "→": "->", "≤": "<=", "≥": ">="}


class ServerEncoding:
    def __init__(self, name: str = "UTF8") -> None:
        self.name = name
        try:
            self._codec = codecs.lookup(name.replace("WIN", "cp").replace("KOI8", "koi8_")).name
        except LookupError:  # SQL_ASCII takes any bytes
            self._codec = "utf-8"

    def holds(self, text: str) -> bool:
        return self._codec == "utf-8" or text.encode(self._codec, "ignore").decode(self._codec) == text

    def substituted(self, text: str) -> str:
        return "".join(each if self.holds(each) else SUBSTITUTE for each in text)

    def storable(self, text: str) -> str:
        """Escape or replace the characters that the database lacks. JSON keeps its meaning, and prose stays readable."""
        if self.holds(text):
            return text
        lookalikes = {} if text.startswith(("{", "[")) else _LOOKALIKES
        return "".join(
            each if self.holds(each) else lookalikes.get(each) or json.dumps(each)[1:-1] for each in text
        )
