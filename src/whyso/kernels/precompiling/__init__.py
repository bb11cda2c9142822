"""Compiling a known job's kernels in parallel processes, when the compile cache is empty."""
