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


def test_ids_made_of_names_go_too_and_a_name_keeps_its_pseudonym(files):
    header = "job_id,name,user,submit_time,start_time,duration,gpus\n"
    files.write("jobs.csv", header + "team/merger,merger,alice,0,0,5,1\n")
    first = files.read(pseudonyms=True)
    assert "merger" not in everything(first)
    files.write("jobs.csv", header + "8,x,aaron,0,0,5,1\n9,y,alice,0,0,5,1\n")
    assert files.read(pseudonyms=True).jobs["user"][1] == first.jobs["user"][0]
