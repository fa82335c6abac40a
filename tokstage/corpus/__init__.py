"""Finding, reading and counting documents."""
