"""What every layer uses: records, errors, options, the registry, storage and the console."""
