"""Numba kernels: compilation and caching, SIMD vectors, bit packing, counting and random bits."""
