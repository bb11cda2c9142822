"""What tests need in order to run on the lowest declared versions as well as the newest."""

from importlib import import_module

import pytest

from whyso.runtime.version import parse_version


def has_version(package, version):
    """Return whether the installed `package` is at least `version`."""
    return parse_version(import_module(package).__version__) >= parse_version(version)


def requires(package, version):
    """Return a mark that skips a test of a feature which `package` has from `version`."""
    return pytest.mark.skipif(
        not has_version(package, version), reason=f"needs {package} {version}"
    )


def create_threshold_classifier(model, threshold):
    """Return a FixedThresholdClassifier, or skip the test where scikit-learn has none."""
    if not has_version("sklearn", "1.5"):
        pytest.skip("needs sklearn 1.5")
    from sklearn.model_selection import FixedThresholdClassifier

    return FixedThresholdClassifier(model, threshold=threshold)


def create_prefit_calibrator(model, **options):
    """Return a CalibratedClassifierCV that does not refit the fitted `model`."""
    from sklearn.calibration import CalibratedClassifierCV

    if not has_version("sklearn", "1.6"):
        return CalibratedClassifierCV(model, **options | {"cv": "prefit"})
    from sklearn.frozen import FrozenEstimator

    return CalibratedClassifierCV(FrozenEstimator(model), **options)
