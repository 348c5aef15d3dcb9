"""Choosing k and eps, comparing and profiling clusterings, and encoding tables."""
