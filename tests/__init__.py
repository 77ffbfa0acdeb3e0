"""The tests and the benchmarks. As a package, this folder comes before any installed `tests`."""
