"""The objective that holds where a workspace states none. It is apart so that a query imports little."""

BAND = (0.65, 0.85)
DEFAULT: dict[str, object] = {
    "position": 0,
    "objective": "allocation",
    "measure": "allocation",
    "description": f"{BAND[0]:.0%} to {BAND[1]:.0%} of GPU time should be allocated (the default objective)",
    "at_least": BAND[0],
    "at_most": BAND[1],
}
