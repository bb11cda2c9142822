"""Who subscribes to a bank's term deposit: curves for two features, and one customer explained.

    python examples/bank_marketing.py bank-full.csv [--out DIRECTORY] [--report]

The file is in the Bank Marketing data set (Moro, Rita and Cortez) of the UCI Machine Learning
Repository: https://doi.org/10.24432/C5K306. A call's duration is known only once it has ended, so
this model describes the campaign, and could not choose whom to call.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import whyso

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", type=Path, help="bank-full.csv, as UCI publishes it")
parser.add_argument("--out", type=Path, default=Path("bank-plots"))
parser.add_argument("--report", action="store_true", help="also write the full report")
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)

table = pd.read_csv(arguments.file, sep=";")
target = table.pop("y").rename("subscribes")
table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
X, X_test, y, y_test = train_test_split(table, target, stratify=target, random_state=0)
model = HistGradientBoostingClassifier(random_state=0).fit(X, y)
ex = whyso.Explainer(model, X, y, holdout=(X_test, y_test), output="yes")

for feature in "balance", "duration":
    print(ex.pdp(feature), end="\n\n")
    # The line over the customers' own curves is their mean, which is the partial dependence.
    ex.ice(feature).plot().figure.savefig(arguments.out / f"{feature}.png", dpi=144)

customer = X_test[:1]
lime, shapley = ex.lime(customer), ex.shap(customer, scale="response")
comparison = pd.DataFrame({"LIME": lime.to_frame().iloc[0], "Shapley": shapley.to_frame().iloc[0]})
print(f"One customer, in {shapley.unit}:")
print(comparison.sort_values("Shapley", key=abs, ascending=False).round(4))

figure = Figure((13, 5.5), layout="constrained")
for ax, result, title in zip(figure.subplots(1, 2), [lime, shapley], comparison, strict=True):
    result.plot(ax).set_title(title)
figure.savefig(arguments.out / "customer.png", dpi=144)
if arguments.report:
    ex.report(arguments.out / "report.html", notes=["A call’s duration is known only afterwards."])
print(f"The results are in {arguments.out}.")
