"""The audit's options that both `whyso audit` and `whyso report` take."""

import click


def _parse_thresholds(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, dict[str, float]]:
    """Return the `thresholds` argument, validated before any file is read or model fitted."""
    thresholds: dict[str, dict[str, float]] = {}
    for text in texts:
        try:
            key, value = text.split("=")
            check, name = key.strip().split(".")
            thresholds.setdefault(check, {})[name] = float(value)
        except ValueError:
            raise click.BadParameter(
                f"{text!r} is not CHECK.NAME=VALUE, such as leakage.max_accuracy=0.95."
            ) from None
    if thresholds:
        from whyso.audit.checks import CHECKS
        from whyso.audit.plan import find_threshold_changes

        try:
            find_threshold_changes(CHECKS, thresholds)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error
    return thresholds


THRESHOLDS_OPTION = click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="CHECK.NAME=VALUE",
    callback=_parse_thresholds,
    help="Change one of a check's thresholds. Repeat for more.",
)
REFIT_OPTION = click.option(
    "--refit", is_flag=True, help="Also refit the model on subsamples of DATA."
)
