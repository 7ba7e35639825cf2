"""Read replies that were made elsewhere, for `harness score`."""
