"""The slot rules of NVIDIA's Multi-Instance GPUs."""

MIG_SLOTS, MIG_COMPUTE = 8, 7
# Compute slices, memory slots, and the slots at which an instance may start, on A100 and H100.
MIG_PROFILES = {
    "1g": (1, 1, (0, 1, 2, 3, 4, 5, 6)),
    "2g": (2, 2, (0, 2, 4)),
    "3g": (3, 4, (0, 4)),
    "4g": (4, 4, (0,)),
    "7g": (7, 8, (0,)),
}


def mig_starts(layout: tuple[str, ...]) -> dict[str, int]:
    """Where each profile may start, as bits: anywhere legal, or where a fixed layout puts it."""
    if not layout:
        return {name: sum(1 << start for start in starts) for name, (_, _, starts) in MIG_PROFILES.items()}
    used, placed = 0, dict.fromkeys(layout, 0)
    for name in sorted(layout, reverse=True):
        _, size, starts = MIG_PROFILES[name]
        free = [start for start in starts if not used & ((1 << size) - 1) << start]
        if not free:
            raise ValueError(f"{' + '.join(layout)} does not fit the slots of one GPU")
        used |= ((1 << size) - 1) << free[-1]
        placed[name] |= 1 << free[-1]
    return placed
