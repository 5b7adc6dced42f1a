"""A reader for each library. Each returns a `ForeignModel`, and needs no database.

The file formats are read here, because general readers drop what equal predictions need: the columns' names, the
levels of categories, and the round at which training stopped.
"""
