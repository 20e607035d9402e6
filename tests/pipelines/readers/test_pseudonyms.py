from whywait._model.trace import TRACE_TABLES


def everything(trace):
    return repr([getattr(trace, table).rows() for table in TRACE_TABLES])


def test_names_are_gone_from_every_table_and_limits_still_match(files):
    files.write(
        "jobs.csv",
        """
        job_id,name,user,tenant,pool,submit_time,duration,gpus
        1,merger-model,alice,alice,alice-box,0,5,1
        2,merger-model,bob,bob_lab,shared,0,5,1
        """,
    )
    files.write("nodes.csv", "node,gpus,pool\nn,8,shared\n")
    files.write("quotas.csv", "tenant,user,gpus\nalice,,4\nbob_lab,,4\n,carol,2\n")
    assert "alice-box" in files.notes(files.read())
    trace = files.read(pseudonyms=True)
    assert not any(name in everything(trace) for name in ("alice", "bob", "carol", "merger"))
    assert trace.jobs["tenant"].to_list() == trace.quotas["tenant"].to_list()[:2]
    assert trace.jobs["job_id"].to_list() == ["1", "2"]
    assert (trace.jobs["user"].n_unique(), trace.jobs["name"].n_unique()) == (2, 1)


def test_ids_made_of_names_go_too_and_a_name_keeps_its_pseudonym_under_one_key(files):
    header, keyed = "job_id,name,user,submit_time,start_time,duration,gpus\n", {"pseudonym_key": b"k" * 32}
    files.write("jobs.csv", header + "team/merger,merger,alice,0,0,5,1\n")
    first = files.read(pseudonyms=True, **keyed)
    assert "merger" not in everything(first)
    files.write("jobs.csv", header + "8,x,aaron,0,0,5,1\n9,y,alice,0,0,5,1\n")
    assert files.read(pseudonyms=True, **keyed).jobs["user"][1] == first.jobs["user"][0]
    assert files.read(pseudonyms=True).jobs["user"][1] != first.jobs["user"][0]


def test_whatever_a_site_names_goes_and_the_structure_stays(files):
    files.write(
        "jobs.csv",
        """
        job_id,user,tenant,pool,qos,gpu_type,model,state,submit_time,duration,gpus
        1,1001,pi-JSmith,jsmith|all,marley-high,marley-V100,marleynet (batch size 8),CANCELLED by marley,0,5,1
        2,1001,cohort:bobmarleylab,all,,Tesla-P100,ResNet-18,COMPLETED,0,5,1
        """,
    )
    files.write(
        "nodes.csv",
        """
        node,gpus,pool,rack,gpu_type
        JSmith-ws.example.org,8,jsmith,marley/r1,marley-V100
        n2,8,all,marley/r2,Tesla-P100
        """,
    )
    files.write("quotas.csv", "tenant,parent,gpus\npi-JSmith,cohort:bobmarleylab,4\nidle-marley,,4\n")
    files.write("notes of JSmith", "Dear all\n")
    trace = files.read(pseudonyms=True)
    assert not any(name in everything(trace).lower() for name in ("smith", "marley", "example", "'1001'"))
    first, second = trace.jobs.rows(named=True)
    assert first["pool"].split("|") == trace.nodes["pool"].to_list()
    assert second["tenant"] == trace.quotas["parent"][0] and second["tenant"].startswith("cohort:tenant-")
    assert first["gpu_type"].startswith("V100-") and second["gpu_type"] == "Tesla-P100"
    assert first["model"].endswith(" (batch size 8)") and second["model"] == "ResNet-18"
    assert (first["state"], second["state"]) == ("CANCELLED", "COMPLETED")
    spines, leaves = zip(*(rack.split("/") for rack in trace.nodes["rack"]), strict=True)
    assert (len(set(spines)), len(set(leaves))) == (1, 2)
