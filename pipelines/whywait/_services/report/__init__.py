"""The pages: of `traces`, of `comparisons`, `dated` copies, and what all `pages` share."""
