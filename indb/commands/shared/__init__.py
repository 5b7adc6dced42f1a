"""What several commands share: opening their tables, storing their models, and writing their outputs."""
