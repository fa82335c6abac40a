"""Finding and reading documents."""
