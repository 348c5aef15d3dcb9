"""The `gpuclust` command: files in, files and a report out."""
