"""Plots of clusterings and of their analyses, on matplotlib."""
