"""Real data sets that scikit-learn installs, for a first run without a file."""

from typing import Any, NamedTuple


class Example(NamedTuple):
    known_class: str  # profiled but not clustered on, to show what the clusters found
    credit: str


EXAMPLES = {
    "wine": Example("cultivar", "178 Italian wines; Forina and others, through the UCI repository"),
    "iris": Example("species", "150 irises; Anderson 1935 and Fisher 1936"),
    "breast_cancer": Example(
        "diagnosis", "569 breast masses; Wolberg, Street and Mangasarian, through the UCI repository"
    ),
}


def load_example(name: str) -> Any:
    """The data set as a pandas frame."""
    from sklearn import datasets

    bundle = getattr(datasets, f"load_{name}")(as_frame=True)
    return bundle.data.assign(**{EXAMPLES[name].known_class: bundle.target_names[bundle.target]})
