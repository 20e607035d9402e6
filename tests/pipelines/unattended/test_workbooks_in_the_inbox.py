"""The inbox takes workbooks, and keeps each sheet as a CSV file."""

from tests.pipelines.readers.workbooks import workbook
from whywait._services.refresh.intake import take_in
from whywait._services.refresh.settings import Inbox

HEADER = ["job_id", "submit_time", "duration", "gpus"]


def drop(workspace, name, **sheets):
    (workspace.inbox / "lab").mkdir(parents=True, exist_ok=True)
    (workspace.inbox / "lab" / name).write_bytes(workbook(sheets))
    assert take_in(workspace, Inbox(settle_s=0)).problems == []


def test_jobs_add_up_and_nodes_are_replaced(whywait, workspace):
    drop(workspace, "march.xlsx", Export=[HEADER, [1, 0, 10, 1]], Nodes=[["node", "gpus"], ["old", 4]])
    drop(workspace, "april.xlsx", Sheet1=[HEADER, [2, 50, 10, 1]])
    drop(workspace, "nodes.xlsx", Sheet1=[["node", "gpus"], ["new", 8]])
    assert whywait.rows("SELECT job_id FROM jobs ORDER BY ALL") == [("1",), ("2",)]
    assert whywait.rows("SELECT node FROM nodes") == [("new",)]
    assert {path.suffix for path in workspace.history("lab").glob("[!.]*")} == {".csv"}


def test_a_sheet_of_notes_is_passed_over(whywait, workspace, tmp_path):
    notes = [["Exported by hand", "in March"]]
    (tmp_path / "lab.xlsx").write_bytes(workbook({"Notes": notes, "Export": [HEADER, [1, 0, 10, 1]]}))
    whywait("ingest", tmp_path / "lab.xlsx")
    drop(workspace, "april.xlsx", Notes=notes, Export=[HEADER, [2, 50, 10, 1]])
    assert whywait.rows("SELECT job_id FROM jobs ORDER BY ALL") == [("1",), ("2",)]
