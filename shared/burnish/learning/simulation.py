"""Keeps a model that was trained on simulated data away from real parts."""

from burnish.reasons import Reason, ReasonCode


def check_simulated_model(
    model_name: str, target_name: str, *, model_simulated: bool, target_simulated: bool
) -> Reason | None:
    """Return a refusal if a simulated model would be applied to a real camera or cell.

    `model_name` and `target_name` identify the model and that camera or cell in the message.
    """
    if target_simulated or not model_simulated:
        return None
    return Reason(
        ReasonCode.SIMULATED_MODEL,
        f"{model_name} was trained on simulated data, but {target_name} is real. "
        "Train a model on real data.",
    )
