import pytest

from whywait._dagster.automation import scheduled_refresh


@pytest.mark.parametrize(
    ("text", "cron", "zone"),
    [
        ("", "0 6 * * 1", "UTC"),
        ('\ufeff[schedule]\r\nperiod = "monthly"\r\n', "0 6 1 * *", "UTC"),
        ('[schedule]\nperiod = "30 7 * * 5"\ntimezone = "Asia/Tokyo"', "30 7 * * 5", "Asia/Tokyo"),
    ],
)
def test_the_schedule_follows_the_settings(workspace, settings, text, cron, zone):
    settings(text)
    schedule = scheduled_refresh(workspace)
    assert (schedule.cron_schedule, schedule.execution_timezone) == (cron, zone)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[schedule]\nperiod = weekly", "line 2"),
        ('[schedule]\nperiod = "fortnightly"', "daily, weekly, monthly, or cron text"),
        ('[schedule]\nperiod = "0 0 31 2 *"', "schedule.period"),
        ('[schedule]\ntimezone = "../Paris"', "Europe/Paris"),
        ('period = "daily"', "[schedule] has period, timezone"),
        ('[refresh]\ntraces = "lab"', "refresh.traces is 'lab', but it should be a valid list"),
        ("[inbox]\nsettle_s = -1", "inbox.settle_s"),
        ('[prometheus]\nurl = "http://127.0.0.1:9090"', "[prometheus.TRACE] has url, match"),
        ('[prometheus.lab]\nmatch = ""', "prometheus.lab.url is missing"),
    ],
)
def test_a_fault_gets_one_message_and_the_definitions_still_load(whywait, workspace, settings, text, said):
    settings(text)
    assert said in whywait.refused("refresh")
    assert said in scheduled_refresh(workspace).description


def test_cron_in_the_wrong_folder_does_not_pass_for_success(whywait):
    assert "-w" in whywait.refused("refresh")
