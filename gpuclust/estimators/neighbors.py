nearest_neighbors = None
