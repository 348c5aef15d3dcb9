"""Trees on the host: merges in order, their cuts, and the condensed tree with its selection."""
