"""The page of `calibrate`."""

from convcost.commands.calibrate.result import Calibration
from convcost.render.page import Facts, Heading, Page, View


def page(calibration: Calibration, view: View) -> Page:
    profile = calibration.profile
    assert profile.error is not None
    median, within, networks = profile.error
    lines = [
        ("Holds for", f"{profile.runtime}, {profile.precision}, {profile.batches()}"),
        ("Fitted on", f"{calibration.layers:,} layers in {calibration.networks} generated networks"),
        ("Error", f"median {median:.1%}, and {within:.0%} within 10%, on {networks}"),
    ]
    return [Heading(profile.name, profile.hardware), Facts(lines)]
