"""Files as people really save them give the clean file's result, or a message that names the cause."""

from datetime import datetime

import pytest

CLEAN = """\
job_id,submit_time,duration,gpus,tenant
a,2024-03-01 09:00:05,3600,0.5,José
b,2024-03-14 13:30:00,1234567,8,José
"""
SEMICOLONS = CLEAN.replace(",", ";")
SPELLINGS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace("0.5", "0,5"),
    "points for thousands": SEMICOLONS.replace("1234567", "1.234.567").replace("3600", "3.600"),
    "spaces for thousands": CLEAN.replace("1234567", "1\u00a0234\u00a0567"),
    "commas for thousands": CLEAN.replace("1234567", '"1,234,567"'),
    "clock durations": CLEAN.replace("3600", "01:00:00").replace("1234567", "14-06:56:07"),
    "header in words": CLEAN.replace("job_id,submit_time", " Job ID,Submit Time ").replace("gpus", "GPUs"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "title": "Jobs of March, all teams\n\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nb", "\n\n,,,,\n  \nb") + "\n\n",
    "repeated header": CLEAN.replace("\nb", "\n" + CLEAN.splitlines()[0] + "\nb"),
    "trailing separators": CLEAN.replace("é\n", "é,\n"),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
}


def jobs_at(*times):
    return "submit_time;duration;gpus\n" + "".join(f"{time};1;1\n" for time in times)


def unix(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_same_jobs_as_the_clean_file(files, spelling):
    trace = files.read(files.write("saved.csv", SPELLINGS[spelling].encode()))
    assert trace.jobs.select("job_id", "submit_s", "duration_s", "gpus", "tenant").rows() == [
        ("a", unix("2024-03-01 09:00:05Z"), 3600, 0.5, "José"),
        ("b", unix("2024-03-14 13:30:00Z"), 1234567, 8, "José"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14T13:30:00Z", "2024-03-14 13:30", "2024/03/14 13:30:00.250", "2024-03-14 15:30:00+02:00"),
        *("2024-03-14T08:00:00-0530", "14.03.2024 13:30", "14/03/24 13:30", "3/14/2024 1:30:00 PM"),
        *("14 Mar 2024 13:30", "March 14, 2024, 1:30 pm", "Thu, 14 Mar 2024 13:30:00 GMT", "1710423000"),
    ],
)
def test_spellings_of_a_time(files, text):
    trace = files.read(files.write("jobs.csv", jobs_at(text)))
    assert trace.calendar and trace.jobs["submit_s"].item() == unix("2024-03-14 13:30Z")


def test_one_clear_date_settles_the_others(files):
    trace = files.read(files.write("jobs.csv", jobs_at("01/02/2024 12:05 AM", "01/13/2024 12:05 PM")))
    assert trace.jobs["submit_s"].to_list() == [unix("2024-01-02 00:05Z"), unix("2024-01-13 12:05Z")]


@pytest.mark.parametrize(
    ("text", "given", "flag", "settled", "expected"),
    [
        ("01/02/2024", {}, "--date-order", {"date_order": "dmy"}, "2024-02-01 00:00Z"),
        ("01/02/2024", {}, "--date-order", {"date_order": "mdy"}, "2024-01-02 00:00Z"),
        (
            "2024-10-27 02:30:00",
            {"timezone": "Europe/Berlin"},
            "--repeated-hour",
            {"repeated_hour": "first"},
            "2024-10-27 00:30Z",
        ),
        (
            "2024-10-27 02:30:00",
            {"timezone": "Europe/Berlin"},
            "--repeated-hour",
            {"repeated_hour": "second"},
            "2024-10-27 01:30Z",
        ),
        ("1,234", {}, "--decimal", {"decimal": "point"}, "1970-01-01 00:20:34Z"),
        ("1.234", {}, "--decimal", {"decimal": "comma"}, "1970-01-01 00:20:34Z"),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(files, text, given, flag, settled, expected):
    files.write("jobs.csv", jobs_at(text))
    message = files.refusal(**given)
    assert "line 2, column submit_time" in message and flag in message
    assert files.read(**given, **settled).jobs["submit_s"].item() == unix(expected)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (jobs_at("2024-03-31 02:30:00"), {"timezone": "Europe/Berlin"}, "daylight saving skipped"),
        (jobs_at(0), {"timezone": "Berlin"}, "--timezone Berlin is unknown"),
        (jobs_at("2024-02-30 10:00:00"), {}, "is not a time"),
        (jobs_at("2024-03-14 10:00:00 PST"), {}, "is not a time"),
        (jobs_at("13/01/2024", "01/13/2024"), {}, "line 3"),
        (jobs_at("45365,5625"), {}, "spreadsheet's count of days"),
        (jobs_at("1710423000000"), {}, "too large for seconds"),
        (CLEAN.encode("latin-1"), {}, "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), {}, "UTF-16"),
    ],
)
def test_what_cannot_be_read_names_the_cause(files, content, options, expected):
    assert expected in files.refusal(files.write("jobs.csv", content), **options)
