"""Importing a slow module ahead of its use."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module


def start_import(module: str) -> None:
    """Import a module in another thread, which runs while this one waits for the database."""
    if module not in sys.modules:
        importer = ThreadPoolExecutor(1)
        # The code that needs the module imports it again, and reports any error.
        importer.submit(import_module, module)
        importer.shutdown(wait=False)
