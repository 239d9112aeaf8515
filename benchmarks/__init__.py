"""Races fitproof against its peers. Run `python -m benchmarks --help`."""
