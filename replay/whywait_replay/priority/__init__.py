"""Who goes first by tiers, shares and past usage. Replays are ordered by it, and history is judged by it."""
