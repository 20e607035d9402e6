import re

from tests.replay.presets.tables import PAGE, current_page
from whywait._policies import load_policy


def test_the_tables_are_current():
    assert PAGE.read_text("utf-8") == current_page(), "run `python -m tests.replay.presets.tables`"


def test_the_example_file_loads(tmp_path):
    path = tmp_path / "ours.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    policy = load_policy(str(path))
    assert (policy.blocking.mode, policy.blocking.reserve_after_s) == ("conservative", 7200)
    assert policy.sharing.quotas[0].ceiling == 96
