cut_tree = None
linkage = None
