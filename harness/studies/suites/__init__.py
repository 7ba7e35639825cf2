"""Many runs and comparisons from one file."""
