"""Each algorithm, written once over the primitives in `gpuclust.backends.protocol`."""
