"""Each command in a new process on Census, beside a script of the peers for the nearest job.

`explain` and its script compute the same values. The other scripts do less than the commands: they
check nothing, and draw five plots where the page has more.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fitted import fit_booster, load_encoded_census
from timing import assert_agreement, create_limit_row, create_row, time_process

LOAD_SCRIPT = """
import pandas as pd, xgboost
X = pd.read_csv('census.csv')
y = X.pop('income')
model = xgboost.XGBClassifier()
model.load_model('model.ubj')
"""
# The demo's model, on the categories' codes.
FIT_SCRIPT = """
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
table = pd.read_csv('census.csv')
X, X_new, y, y_new = train_test_split(table.drop(columns='income'), table['income'], random_state=0)
model = HistGradientBoostingClassifier(random_state=0).fit(X, y)
"""
# Path-dependent values, which are shap's quickest.
SHAP_SCRIPT = """
import shap
values = shap.TreeExplainer(model).shap_values(X[:10_000])
pd.DataFrame(values, columns=X.columns).to_parquet('peer.parquet')
"""
# As a user would, it takes a sample. shap is quickest with a background of 100 rows.
IMPORTANCE_SCRIPT = """
import shap
from sklearn import inspection
rows = X.sample(2000, random_state=0)
values = shap.TreeExplainer(model, rows[:100], enable_experimental=True)(rows)
importance = inspection.permutation_importance(model, rows, y[rows.index], scoring='neg_log_loss')
top = list(X.columns[abs(values.values).mean(axis=0).argsort()[-6:]])
"""
CURVES_SCRIPT = (
    "print(importance, [inspection.partial_dependence(model, rows, [name]) for name in top])"
)
REPORT_SCRIPT = """
import matplotlib.pyplot as plt
with open('peer.html', 'w') as page:
    for draw in [
        lambda: shap.plots.bar(values, show=False),
        lambda: shap.plots.beeswarm(values, show=False),
        lambda: shap.plots.waterfall(values[0], show=False),
        lambda: plt.barh(X.columns, importance.importances_mean),
        lambda: inspection.PartialDependenceDisplay.from_estimator(model, rows, top),
    ]:
        draw()
        plt.savefig(page, format='svg')
        plt.close('all')
"""
REPEATS = 3
AUDIT_PEERS = "shap and scikit-learn"
REPORT_PEERS = "shap, scikit-learn and matplotlib"


def run_benchmarks(threads):
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)

        def time_python(*arguments, **variables):
            return time_process(arguments, directory, MPLBACKEND="agg", **variables)

        def time_command(command, **variables):
            return time_python("-m", "whyso", *command.split(), **variables)

        def compare_times(name, command, script, peers):
            times = [(time_command(command), time_python("-c", script)) for _ in range(REPEATS)]
            return create_row(f"{name}, new process", *np.median(times, axis=0), peers, 1)

        X, y = load_encoded_census()
        X.assign(income=y).to_csv(directory / "census.csv", index=False)
        X[:10_000].to_csv(directory / "rows.csv", index=False)
        fit_booster("XGBoost", threads).save_model(directory / "model.ubj")
        model = f"--model model.ubj --threads {threads}"
        explain = (
            f"explain rows.csv {model} --reference census.csv --method path --out whyso.parquet"
        )
        audit, report = (f"{job} census.csv {model} --target income" for job in ("audit", "report"))
        # Each side fills its caches: of kernels, fonts and files.
        time_command(explain)
        time_command(report)
        time_command("demo")
        time_python("-c", "import shap, matplotlib.pyplot")

        result = compare_times(
            "`whyso explain`, 10,000 rows", explain, LOAD_SCRIPT + SHAP_SCRIPT, "shap"
        )
        values, peer_values = (
            pd.read_parquet(directory / f"{tool}.parquet") for tool in ("whyso", "peer")
        )
        assert_agreement("whyso explain and shap", peer_values, values[X.columns].to_numpy())
        yield result
        for name, command, script, peers in [
            ("audit", audit, LOAD_SCRIPT + IMPORTANCE_SCRIPT + CURVES_SCRIPT, AUDIT_PEERS),
            ("report", report, LOAD_SCRIPT + IMPORTANCE_SCRIPT + REPORT_SCRIPT, REPORT_PEERS),
            ("demo", "demo", FIT_SCRIPT + IMPORTANCE_SCRIPT + REPORT_SCRIPT, REPORT_PEERS),
        ]:
            yield compare_times(f"`whyso {name}`", command, script, peers)
        empty_caches = {name: str(directory / name) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")}
        yield create_limit_row("`whyso demo`, first run", time_command("demo", **empty_caches), 18)
