"""The commands of indb. Each module has one command's request, its result and the function that runs it."""

# Importing the report layer is what lets a notebook show the results.
import indb.report  # noqa: F401
