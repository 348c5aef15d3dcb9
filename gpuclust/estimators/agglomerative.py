AgglomerativeClustering = None
