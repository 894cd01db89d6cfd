"""Fixtures for the spray tests. Imports are local because every test run loads this plugin."""

import pytest


@pytest.fixture(scope="session")
def spray_model_path(build_once):
    """`auto` on a simulated table that is too small for the slow networks to compete."""
    from burnish.sim.booth import Booth
    from burnish.spray.training import train

    def train_model(directory):
        train(Booth(0).trials(60), simulated=True).save(directory / "spray.burnish")

    return build_once("spray-model", train_model) / "spray.burnish"


@pytest.fixture(scope="session")
def spray_model(spray_model_path):
    from burnish.spray.model import SprayModel

    return SprayModel(spray_model_path)


@pytest.fixture
def spray_settings():
    """The booth gives 59 um and an Ra of 0.79 um here."""
    return {
        "speed": 236,
        "height_mm": 195,
        "fan_mpa": 0.135,
        "atomising_mpa": 0.195,
        "paint_mpa": 0.11,
    }
