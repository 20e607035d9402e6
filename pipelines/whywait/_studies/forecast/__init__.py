"""When pending jobs will start: replays from a snapshot, corrected on the site's own past."""
