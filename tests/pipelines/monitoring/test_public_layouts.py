"""Made-up files in the layouts of Philly's and PAI's utilisation tables, against worked answers."""

import json
import tarfile

import pytest

HEADER = "time,machineId," + ",".join(f"gpu{n}_util" for n in range(8)) + "\n"

# Red and blue share m1 from 01:58 PDT to 01:02 PST, four minutes across the end of daylight saving.
# Red has gpu0 and gpu1: 7 GPU-minutes are measured, 3 idle. Blue has gpu5: 4 measured, 1 idle.
PHILLY_ROWS = """\
2017-11-05 01:00:00 PDT,m1,0,0,0,0,0,0,0,0,
2017-11-05 01:58:00 PDT,m1,0.0,100.0,0,0,0,50.5,0,0,
2017-11-05 01:59:00 PDT,m1,0.0,0.0,99,0,0,49.5,0,0,
2017-11-05 01:59:00 PDT,m1,0.0,0.0,99,0,0,49.5,0,0,
2017-11-05 01:01:00 PST,m1,NA,60,0,0,0,20,0,0,
2017-11-05 01:00:00 PST,m1,90,100,0,0,0,0,0,0,
2017-11-05 01:00:00 PST,m2,0,0,
2017-11-05 01:01:00 PST,m2,NA,NA,NA,NA,NA,NA,NA,NA,
"""


def philly_job(name, gpus):
    times = {"start_time": "2017-11-05 01:58:00", "end_time": "2017-11-05 01:02:00"}
    attempt = times | {"detail": [{"ip": "m1", "gpus": gpus}]}
    return {"jobid": name, "vc": name, "submitted_time": "2017-11-05 00:50:00", "attempts": [attempt]}


@pytest.fixture
def philly(site):
    log = [philly_job("red", ["gpu0", "gpu1"]), philly_job("blue", ["gpu5"])]
    (site.folder / "cluster_job_log").write_text(json.dumps(log))
    machines = "machineId, number of GPUs, single GPU mem\nm1,8, 24GB\nm2,2, 12GB\n"
    (site.folder / "cluster_machine_list").write_text(machines)
    (site.folder / "cluster_gpu_util").write_text(HEADER + PHILLY_ROWS)
    site.shell("ingest", site.folder)
    return site


def test_philly_by_device_from_the_archive(philly, tmp_path):
    (philly.folder / "cluster_cpu_util").write_text(
        "time,machine_id,cpu_util\n2017-11-05 01:58:00 PDT,m1,3\n"
    )
    with tarfile.open(tmp_path / "trace-data.tar.gz", "w:gz") as archive:
        archive.add(philly.folder, "trace-data")
    philly.shell("utilisation", "site", tmp_path / "trace-data.tar.gz")
    assert philly.minutes("job_id") == philly.minutes("tenant") == {"red": (7, 3), "blue": (4, 1)}
    means = philly.rows("SELECT job_id, coverage, mean_utilisation FROM utilisation_by_job ORDER BY ALL")
    assert means == [("blue", 1, pytest.approx(0.3)), ("red", 7 / 8, pytest.approx(0.5))]


@pytest.mark.parametrize(
    "saved",
    [
        PHILLY_ROWS,
        "\ufeff" + (HEADER + "\n" + PHILLY_ROWS).replace("\n", "\r\n"),
        (HEADER + PHILLY_ROWS).replace(",", ";").replace(".", ","),
    ],
    ids=["no header", "windows", "semicolons"],
)
def test_philly_as_people_save_it(philly, saved):
    (philly.folder / "cluster_gpu_util").write_text(saved)
    philly.shell("utilisation", "site", philly.folder / "cluster_gpu_util")
    assert philly.minutes("job_id") == {"red": (7, 3), "blue": (4, 1)}


def test_philly_with_a_bad_value(philly):
    for good, bad, place in [
        (",60,", ",high,", "line 6, column gpu1_util"),
        ("01:58:00", "1h", "line 3, column time"),
    ]:
        (philly.folder / "cluster_gpu_util").write_text(HEADER + PHILLY_ROWS.replace(good, bad))
        assert place in philly.shell.refused("utilisation", "site", philly.folder)


PAI = {
    "pai_job_table.csv": "gang,i1,u1,Terminated,1000.0,8200.0\nsolo,i2,u2,Terminated,1000.0,4600.0\n",
    "pai_task_table.csv": """\
gang,ps,1.0,Terminated,1000.0,8200.0,600.0,29.5,,
gang,worker,3.0,Terminated,1000.0,8200.0,400.0,10.0,50.0,T4
solo,tensorflow,1.0,Terminated,1000.0,4600.0,400.0,10.0,200.0,T4
""",
    "pai_instance_table.csv": """\
gang,ps,n,w0,i1,Terminated,1000.0,8200.0,m1
gang,worker,n,w1,i1,Terminated,1000.0,8200.0,m1
gang,worker,n,w2,i1,Terminated,4600.0,8200.0,m1
gang,worker,n,w3,i1,Terminated,1000.0,8200.0,m1
solo,tensorflow,n,w4,i2,Terminated,1000.0,4600.0,m1
""",
    "pai_machine_spec.csv": "m1,T4,96,512,8\n",
}
# The gang holds 1.5 GPUs for 2 h. w1 is idle on half a GPU for 2 h; w2 lives for 1 h, above its request;
# w3 has no row. Solo keeps half a GPU's worth of its two busy for 1 h.
SENSORS = """\
gang,ps,w0,i1,m1,/dev/nvidia0,90.5,0.0,1.5,2.0,0.0,0.0,100.0,100.0,1.0,1.0
gang,worker,w1,i1,m1,/dev/nvidia0,90.5,0.0,1.5,2.0,0.1,0.2,100.0,100.0,1.0,1.0
gang,worker,w2,i1,m1,/dev/nvidia1,90.5,80.0,1.5,2.0,0.1,0.2,100.0,100.0,1.0,1.0
solo,tensorflow,w4,i2,m1,/dev/nvidia2,,50.0,1.5,2.0,0.1,0.2,,,,
"""


def test_pai_takes_lifetimes_from_the_traces_own_instance_table(site, tmp_path):
    for name, text in PAI.items():
        (site.folder / name).write_text(text)
    site.shell("ingest", site.folder)
    (tmp_path / "pai_sensor_table.csv").write_text(SENSORS)
    with tarfile.open(packed := tmp_path / "pai_sensor_table.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "pai_sensor_table.csv", "pai_sensor_table.csv")
    said = " ".join(site.shell("utilisation", "site", packed).stdout.split())
    assert site.minutes("job_id") == {"gang": (90, 60), "solo": (120, 0)}
    means = site.rows("SELECT tenant, coverage, mean_utilisation FROM utilisation_by_tenant ORDER BY ALL")
    assert means == [("u1", 0.5, pytest.approx(1 / 3)), ("u2", 1, 0.25)]
    assert "lower bound" in said
    assert "counted as fully busy: 1." in said

    (site.folder / "pai_instance_table.csv").unlink()
    assert "has no times of its own" in site.shell.refused("utilisation", "site", packed)
    assert "arbitrary zero" in site.shell.refused("utilisation", "site", site.save(site.series(0, [0, 0])))
