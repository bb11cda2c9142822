"""Two public data sets, whose credits and licences are in NOTICE, and a generated one."""

import gzip
from importlib.resources import files
from io import StringIO

import pandas as pd

from whyso.datasets.loans import make_loans

__all__ = ["load_ames", "load_census", "make_loans"]


def load_census() -> tuple[pd.DataFrame, pd.Series]:
    """Load Census Income, a binary classification data set of 32,561 people.

    Becker and Kohavi, UCI Machine Learning Repository, doi:10.24432/C5XW20, CC BY 4.0.

    Returns:
        The features (32,561 × 14) and the target. Text columns are categorical, with NaN where the
        value is unknown. The target, `income`, is 1 for over $50,000 a year and 0 otherwise.

    Example:
        >>> people, income = whyso.datasets.load_census()
        >>> people.shape
        (32561, 14)
    """
    features = _read_dataset("census.csv.gz")
    return features, (features.pop("income") == ">50K").astype("int64")


def load_ames() -> tuple[pd.DataFrame, pd.Series]:
    """Load Ames Housing, a regression data set of 2,930 house sales.

    De Cock (2011), in the form of R's modeldata package, MIT licence.

    Returns:
        The features (2,930 × 73) and the target, `Sale_Price`, in dollars. Text columns are
        categorical. "None" is one of their levels; no value is missing.

    Example:
        >>> houses, price = whyso.datasets.load_ames()
        >>> houses.shape
        (2930, 73)
    """
    features = _read_dataset("ames.csv.gz")
    return features, features.pop("Sale_Price")


def _read_dataset(file_name: str) -> pd.DataFrame:
    # On Python 3.11, pandas turns a Ctrl-C during a file's `read` into a ParserError.
    text = gzip.decompress(files(__name__).joinpath(file_name).read_bytes()).decode()
    frame = pd.read_csv(StringIO(text), keep_default_na=False, na_values=["?"])
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
