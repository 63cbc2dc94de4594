"""Tune a Gaussian-basis model in a scikit-learn pipeline, and ship it as JSON.

The data are simulated: an engine's efficiency over speed and load, with noise of 0.5.
Needs the sklearn extra. Writes engine.json and engine.png.
"""

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import hatfit as hf
from hatfit.sklearn import BasisFeatures, Ridge

rng = np.random.default_rng(3)
speed, load = rng.uniform(1000, 6000, 1000), rng.uniform(0, 1, 1000)
X = np.column_stack([speed, load])
y = rng.normal(20 + 15 * np.sin(2 * load) * np.exp(-(((speed - 3000) / 1500) ** 2)), 0.5)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# No scaler is needed: the basis measures each input in its own standard deviations.
pipeline = Pipeline([("features", BasisFeatures(hf.Gaussian(10))), ("ridge", Ridge())])
grid = {"features__basis__centers": [5, 10, 20, 40, 80], "ridge__alpha": [1e-5, 1e-3, 0.1, 10]}
search = GridSearchCV(pipeline, grid, scoring="neg_root_mean_squared_error").fit(X_train, y_train)
error = -search.score(X_test, y_test)
print(f"Best: {search.best_params_}\nError on new rows: {error:.2f}")
assert error < 0.6, "the tuned model should come close to the noise"

# The same model as one fit. Its file holds no code, and loads without scikit-learn.
best = search.best_estimator_
fit = hf.fit(X_train, y_train, basis=best["features"].basis, ridge=best["ridge"].alpha)
fit.plot().savefig("engine.png")
fit.save("engine.json")

shipped = hf.load("engine.json")
print(shipped.interval([[3000, 0.75], [7000, 0.75]], kind="prediction"))
assert np.allclose(shipped.predict(X_test), search.predict(X_test), rtol=1e-9, atol=0)
