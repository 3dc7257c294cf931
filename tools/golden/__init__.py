"""Each public module writes one set of reference values into tests/golden."""
