DBSCAN = None
