"""Races gpuclust against its fastest peers through the public interface. Run `python -m bench --help`."""
