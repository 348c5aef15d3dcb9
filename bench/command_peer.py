"""What `gpuclust run FILE --k K` does to a table of numbers, with pandas, scikit-learn and matplotlib.

Usage: python command_peer.py FILE K READER FOLDER, where READER is an `engine` of `pandas.read_csv`.
"""

import base64
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler


def main(path: str, k: int, reader: str, folder: Path) -> None:
    table, scaler = pd.read_csv(path, engine=reader), StandardScaler()
    X = np.ascontiguousarray(scaler.fit_transform(table))
    model = KMeans(k, n_init=10, random_state=0).fit(X)
    labels = np.argsort(np.argsort(-np.bincount(model.labels_)))[model.labels_]
    sample = np.random.default_rng(0).choice(len(X), min(len(X), 10_000), replace=False)
    silhouettes = metrics.silhouette_samples(X[sample], labels[sample])
    scores = {
        "silhouette": silhouettes.mean(),
        "calinski_harabasz": metrics.calinski_harabasz_score(X, labels),
        "davies_bouldin": metrics.davies_bouldin_score(X, labels),
    }
    profile = table.groupby(labels).agg(["mean", "median", "std"]).T

    scatter, blades, heat = (Figure((6, 4.2), 110, layout="constrained").add_subplot() for _ in range(3))
    scatter.scatter(*PCA(2).fit_transform(X[sample]).T, c=labels[sample], s=3)
    blades.fill_betweenx(range(len(sample)), silhouettes[np.lexsort((silhouettes, labels[sample]))])
    heat.figure.colorbar(heat.imshow(model.cluster_centers_.T, aspect="auto"))
    page = profile.to_html()
    for axes in (scatter, blades, heat):
        axes.figure.savefig(picture := io.BytesIO(), format="png")
        page += f'<img src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'

    folder.mkdir(exist_ok=True)
    pd.DataFrame({"cluster": labels}).to_csv(folder / "labels.csv", index_label="row")
    profile.to_csv(folder / "profile.csv")
    np.savez(folder / "model.npz", centers=model.cluster_centers_, mean=scaler.mean_, scale=scaler.scale_)
    (folder / "run.json").write_text(json.dumps(scores), "utf-8")
    (folder / "report.html").write_text(page, "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
