from dataclasses import dataclass

import pytest


@dataclass
class LoadedFile:
    """The column types and rows that a file was loaded as, and what indb said about it."""

    types: dict
    rows: list
    notes: str

    @property
    def table(self):
        return self.types, self.rows

    def column(self, name):
        return [row[list(self.types).index(name)] for row in self.rows]


@pytest.fixture
def save(tmp_path):
    """A function that writes text or bytes to a temporary file, and returns its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(lab):
    """A function that loads a file into the table `t`, and returns a LoadedFile."""

    def read(path, **options):
        lab.rows("DROP TABLE IF EXISTS t")
        loaded = lab.db.load(path, table="t", **options)
        rows = lab.rows("FROM t")
        assert loaded.rows == len(rows) and loaded.columns == lab.types("t")
        return LoadedFile(loaded.columns, rows, " ".join(loaded.notes))

    return read


@pytest.fixture
def read(save, load):
    """A function that saves text or bytes as a file, loads it, and returns a LoadedFile."""
    return lambda content, name="data.csv", **options: load(save(content, name), **options)
