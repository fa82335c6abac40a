"""tokstage beside its peers. `python -m benchmarks --help` lists the tables."""
