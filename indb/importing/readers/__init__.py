"""A reader for each library. Each returns a `ForeignModel`, and needs no database."""
