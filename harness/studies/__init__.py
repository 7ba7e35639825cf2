"""Work on finished runs, or on many: comparisons, suites, ratings by people and analyses."""
