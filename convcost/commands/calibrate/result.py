"""The result of `calibrate`."""

from typing import Any

from convcost.commands.result import Result
from convcost.files import Kind
from convcost.runtimes.profiles import Profile


class Calibration(Result):
    """Its JSON is the device profile."""

    command = "calibrate"
    kind = Kind.PROFILE

    def __init__(self, profile: Profile, networks: int, layers: int) -> None:
        self.profile = profile
        self.networks = networks
        self.layers = layers

    def to_dict(self) -> dict[str, Any]:
        return self.profile.to_dict()
