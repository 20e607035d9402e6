"""Which nodes a job's own words and the site's reservations leave to it."""


def _names(text):
    return text.split("|") if text else []


def allows(job, node, features):
    has_features = any(set(each.split("&")) <= set(_names(features)) for each in _names(job["constraint"]))
    is_named = node in _names(job["only_nodes"]) or not job["only_nodes"]
    return (has_features or not job["constraint"]) and is_named and node not in _names(job["without_nodes"])


def is_open(reservations, job, node, now):
    own = [row for row in reservations if row["reservation"] == job.reservation]
    if any(now < row["until_s"] for row in own):
        return any(row["node"] == node and row["from_s"] <= now < row["until_s"] for row in own)

    def is_in_way(row):
        is_known = row["known_s"] is None or row["known_s"] <= now
        runs_into = is_known and now + (job.time_limit_s or 1) > row["from_s"]
        return row["node"] == node and now < row["until_s"] and (runs_into or now >= row["from_s"])

    return not any(map(is_in_way, reservations))
