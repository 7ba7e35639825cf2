"""One system against another: paired differences, and a judge's preferences."""
