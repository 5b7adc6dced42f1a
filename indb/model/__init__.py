"""The parts that every model has: a task, a predictor, a decision rule, and the scorer that writes them as SQL."""
