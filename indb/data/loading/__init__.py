"""Reading files and frames, and writing files. A DuckDB on this machine does both, whatever the engine."""
