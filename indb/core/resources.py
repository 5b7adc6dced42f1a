"""Where to find the SQL files that indb runs."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent

# A wheel carries the files inside the package; a checkout keeps them beside it.
SQL_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
