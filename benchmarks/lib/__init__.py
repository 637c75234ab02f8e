"""Code that the benchmarks share. It imports nothing from serving/ or peers/."""
