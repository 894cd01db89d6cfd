"""Code that both the tests and the benchmarks use, since neither may import the other."""
