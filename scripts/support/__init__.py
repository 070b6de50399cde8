"""Code shared by the benchmark and measurement scripts."""
