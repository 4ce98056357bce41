"""
A pipeline in a grid search
===========================

Describe each handwritten digit by its memberships of some fuzzy clusters, and classify from those.
``GridSearchCV`` tunes the clustering step by the accuracy of the whole pipeline.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sklearn_gpulock import FuzzyCMeansLock

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

pipeline = Pipeline(
    [
        ("reduce", PCA(16)),
        ("cluster", FuzzyCMeansLock(tol=1e-4, transform_to="membership", random_state=0)),
        ("classify", RidgeClassifier(alpha=0.1)),
    ]
)

# %%
# A named ``lock_strategy`` takes a fit to the GPU if there is one. The CPU ignores it, so the same
# grid runs anywhere.

cluster_counts = [10, 20, 30, 40]
exponents = [1.05, 1.15, 1.25]
strategies = ["shared_cluster", "atomic"]
grid = {
    "cluster__lock_strategy": strategies,
    "cluster__m": exponents,
    "cluster__n_clusters": cluster_counts,
}
search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)

best = search.best_estimator_["cluster"]
print(f"Best: n_clusters={best.n_clusters}, m={best.m}, fitted on {best.plan_.device}")
print(f"Accuracy on held-out digits: {search.score(X_test, y_test):.3f}")

# %%
# ``n_clusters`` and ``m`` change the accuracy. The strategy changes only the time, so the two
# panels agree.

scores = search.cv_results_["mean_test_score"].reshape(len(strategies), len(exponents), -1)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, strategy, curves in zip(axes, strategies, scores, strict=True):
    ax.plot(cluster_counts, curves.T, marker="o", label=[f"m={m}" for m in exponents])
    ax.set(title=f"lock_strategy={strategy!r}", xlabel="n_clusters", xticks=cluster_counts)
axes[0].set_ylabel("Cross-validated accuracy")
axes[0].legend()
plt.show()
