"""Reading a project's reviews, and simulating them from gold labels."""

import pandas as pd

from lfstudio.commands.corpus import load_annotations


def read_intent_names(project):
    with project.open() as state:
        return state.taxonomy.names


def read_reviews(project):
    """Return the undisputed reviews' intent names by message id."""
    with project.open() as state:
        names, reviews = state.taxonomy.names, load_annotations(state).reviews
        return {review.message.id: [names[id_] for id_ in review.intents] for review in reviews}


def read_review_file(path):
    return pd.read_csv(path, dtype=str, na_filter=False)


def simulate_reviews(project, gold, count, **options):
    """Export `count` tasks, import their gold labels, and return the rows indexed by id."""
    path = project.paths.workspace / "review.csv"
    project.review.export(path, count, **options)
    rows = read_review_file(path)
    rows["label"] = gold.set_index("id").label[rows.id].to_numpy()
    project.review.import_file(rows)
    return rows.set_index("id")
