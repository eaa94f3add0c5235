"""The observer benchmark: suites of tasks, one cross-validation harness, and baselines."""
