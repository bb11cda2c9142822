"""Six ways to explain a random forest of Ames house prices.

    python examples/ames.py [--out DIRECTORY] [--report]

It prints each result and saves its plot. Garage area matters, and its ALE is the curve to read,
because big garages come with big houses. Month sold barely matters, which shows only when the two
curves share a scale.
"""

import argparse
from pathlib import Path

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyso
from whyso.datasets import load_ames

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--out", type=Path, default=Path("ames-plots"))
parser.add_argument("--trees", type=int, default=100)
parser.add_argument("--report", action="store_true", help="also write the full report")
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)

X, X_test, y, y_test = train_test_split(*load_ames(), test_size=0.3, random_state=0)
categories = make_column_selector(dtype_include="category")
encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
model = make_pipeline(
    make_column_transformer((encoder, categories), remainder="passthrough"),
    RandomForestRegressor(arguments.trees, max_features=0.33, random_state=0, n_jobs=-1),
).fit(X, y)
ex = whyso.Explainer(model, X, y, holdout=(X_test, y_test), labels={"Sale_Price": "price ($)"})


def save_plot(name, result, **options):
    print(result, end="\n\n")
    result.plot(**options).figure.savefig(arguments.out / f"{name}.png", dpi=144)


pair, house = ["Garage_Area", "Mo_Sold"], X_test[:1]
save_plot("permutation", ex.permutation_importance("rmse"))
save_plot("ice", ex.ice("Garage_Area"))
save_plot("pdp", ex.pdp(), features=pair)
save_plot("ale", ex.ale(), features=pair)
save_plot("lime", ex.lime(house))
save_plot("shapley", ex.shap(house))
if arguments.report:
    ex.report(arguments.out / "report.html")
print(f"The results are in {arguments.out}.")
