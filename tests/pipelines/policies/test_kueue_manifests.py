import pytest

from tests.pipelines.policies.sites import GPU, config_map, flood, held, job, manifest, nodes, starts
from whywait._systems.policies import load_policy

API = "kueue.x-k8s.io/v1beta2"


def queue(name, gpus, limits=None, cohort="all", **spec):
    """`gpus` may give the quota of each flavor."""
    flavors = [
        {"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota} | (limits or {})]}
        for flavor, quota in (gpus if isinstance(gpus, dict) else {"default": gpus}).items()
    ]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    return manifest(API, "ClusterQueue", name, cohortName=cohort, resourceGroups=groups, **spec)


def configuration(version="v1beta2", **fields):
    return {"apiVersion": f"config.kueue.x-k8s.io/{version}", "kind": "Configuration"} | fields


@pytest.mark.parametrize(
    ("of_a", "of_b", "busy", "reaches"),
    [
        ({}, {}, "a", 21),
        ({"borrowingLimit": 1}, {}, "a", 10),
        ({"borrowingLimit": 1}, {}, "b", 21),
        ({}, {"lendingLimit": 1}, "a", 10),
    ],
)
def test_the_borrowing_examples_of_kueues_manual(site, of_a, of_b, busy, reaches):
    run = site.run([queue("a", 9, of_a), queue("b", 12, of_b)], flood(busy, 24), nodes(8, 8, 8))
    assert held(run, 100) == {busy: reaches}


@pytest.mark.parametrize("typed", [{}, {"gpu_type": "A100"}])
def test_the_manifests_quota_replaces_the_traces(site, typed):
    quotas = [{"tenant": "a", "gpus": 2, "ceiling": 2} | typed]
    run = site.run([queue("a", 6, cohort=None)], flood("a", 8), nodes(8, **typed), quotas)
    assert held(run, 100) == {"a": 6}


@pytest.mark.parametrize(("strategy", "start"), [("BestEffortFIFO", 2), ("StrictFIFO", 2000)])
def test_strict_fifo_holds_back_a_job_that_fits(site, strategy, start):
    jobs = [job("running", 4, tenant="a"), job("wide", 8, 1, tenant="a"), job("small", 1, 2, tenant="a")]
    assert starts(site.run([queue("a", 8, queueingStrategy=strategy)], jobs, nodes(8)))["small"] == start


@pytest.mark.parametrize(("reclaim", "split"), [("Never", {"a": 8}), ("Any", {"a": 2, "b": 6})])
def test_lent_quota_comes_back_only_if_it_is_reclaimed(site, reclaim, split):
    rule = {"reclaimWithinCohort": reclaim}
    queues = [queue("a", 2, preemption=rule), queue("b", 6, preemption=rule)]
    assert held(site.run(queues, flood("a", 8) + flood("b", 8, 100), nodes(8)), 1000) == split


def test_priority_preempts_within_a_queue_after_the_grace_period(site):
    jobs = [job("low", 8, tenant="a", priority=0), job("high", 8, 100, tenant="a", priority=9)]
    run = site.run([queue("a", 8, preemption={"withinClusterQueue": "LowerPriority"})], jobs, nodes(8))
    assert starts(run)["high"] == 130


@pytest.mark.parametrize(("fields", "split"), [({}, {"a": 8}), ({"fairSharing": {}}, {"a": 2, "b": 6})])
def test_fair_sharing_divides_what_is_borrowed_by_weight(site, fields, split):
    queues = [queue("a", 0), queue("b", 0, fairSharing={"weight": 3}), queue("idle", 8)]
    settings = config_map("controller_manager_config.yaml", configuration(**fields))
    # A cycle admits every queue's first job that fits, so the order shows only as quota comes free.
    owners = [job(f"own{i}", 1, duration=i + 2, tenant="idle") for i in range(8)]
    jobs = owners + flood("a", 8, 1) + flood("b", 8, 1)
    assert held(site.run([*queues, settings], jobs, nodes(8)), 100) == split


@pytest.mark.parametrize(("types", "reaches"), [(("A100", "H100"), 2), ((None, None), 5)])
def test_flavors_limit_each_type_or_else_their_sum(site, types, reaches):
    label = "nvidia.com/gpu.product"
    flavors = [manifest(API, "ResourceFlavor", t.lower(), nodeLabels={label: t}) for t in ("A100", "H100")]
    cluster = [node | {"gpu_type": name} for node, name in zip(nodes(8, 8), types, strict=True)]
    jobs = [each | {"gpu_type": types[0]} for each in flood("a", 8)]
    run = site.run([*flavors, queue("a", {"a100": 2, "h100": 3}, cohort=None)], jobs, cluster)
    assert held(run, 100) == {"a": reaches}


@pytest.mark.parametrize(
    ("version", "ready", "timeout_s"),
    [
        ("v1beta1", {"timeout": "10m"}, None),
        ("v1beta1", {"enable": True}, 300),
        ("v1beta2", {"timeout": "1h30m"}, 5400),
        ("v1beta2", None, None),
    ],
)
def test_waiting_for_pods(site, version, ready, timeout_s):
    assert site.policy([configuration(version, waitForPodsReady=ready)]).placement.timeout_s == timeout_s


@pytest.mark.parametrize(("version", "timeout_s"), [("v0.18.6", None), ("v0.19.0", 1800)])
def test_waiting_for_pods_is_the_default_from_0_19(site, version, timeout_s):
    labelled = config_map("controller_manager_config.yaml", configuration())
    labelled["metadata"]["labels"] = {"app.kubernetes.io/name": "kueue", "app.kubernetes.io/version": version}
    assert load_policy(str(site.write([labelled]))).placement.timeout_s == timeout_s


def test_each_queue_keeps_its_own_strategy(site):
    queues = [
        queue("a", 8, cohort=None, queueingStrategy="StrictFIFO"),
        *(queue(n, 8, cohort=None) for n in "bc"),
    ]
    sizes = {"running": (4, 0), "wide": (8, 1), "small": (1, 2)}
    jobs = [job(f"{name}-{t}", *size, tenant=t) for t in "ab" for name, size in sizes.items()]
    started = starts(site.run(queues, jobs, nodes(8, 8, 8)))
    assert (started["small-a"], started["small-b"]) == (2000, 2)


@pytest.mark.parametrize(("priority", "start"), [(1, 130), (0, 1000)])
def test_lower_priority_reclaims_only_from_lower_priorities(site, priority, start):
    queues = [queue("a", 8, preemption={"reclaimWithinCohort": "LowerPriority"}), queue("b", 0)]
    jobs = [job("borrower", 8, tenant="b", priority=0), job("owner", 8, 100, tenant="a", priority=priority)]
    assert starts(site.run(queues, jobs, nodes(8)))["owner"] == start


@pytest.mark.parametrize(("reclaim", "borrower"), [("Never", 2000), ("Any", 20)])
def test_idle_quota_is_kept_for_a_blocked_head_that_could_not_reclaim_it(site, reclaim, borrower):
    queues = [
        queue("a", 2, queueingStrategy="StrictFIFO", preemption={"reclaimWithinCohort": reclaim}),
        queue("b", 0),
    ]
    jobs = [job("first", 1, tenant="a"), job("head", 2, 10, tenant="a"), job("b", 1, 20, 5000, tenant="b")]
    started = starts(site.run(queues, jobs, nodes(8)))
    assert (started["head"], started["b"]) == (1000, borrower)


def test_every_setting_that_is_not_modelled_is_named(site):
    documents = [
        queue("a", 1, {"borowingLimit": 1}, queueingStrategy="StrictFIFO", namespaceSelector={}),
        queue("b", 1, stopPolicy="Hold", preemption={"reclaimWithinCohort": "LowerPriority"}),
        queue("c", 1, stopPolicy="Hold", admissionChecks=["provision"]),
        manifest(API, "WorkloadPriorityClass", "urgent"),
        manifest(API, "AdmissionCheck", "provision"),
        manifest("apps/v1", "Deployment", "unrelated"),
        configuration(metrics={"bindAddress": ":8443"}, waitForPodsReady={"blockAdmission": True}),
    ]
    assert set(site.policy(documents).leaves_out) == {
        f"resourceGroups.0.flavors.default.resources.{GPU}.borowingLimit=1 (ClusterQueue a)",
        "stopPolicy=Hold (ClusterQueue b, ClusterQueue c)",
        'admissionChecks=["provision"] (ClusterQueue c)',
        "Objects of kind AdmissionCheck (provision)",
        "waitForPodsReady.blockAdmission=true (Configuration)",
        "The growth of the back-off",
        "Preferred topology, and preemption for one",
    }


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([queue("a", "eight")], "nominalQuota: expected a quantity"),
        ([queue("a", 1, queueingStrategy="LIFO")], "(ClusterQueue a), spec.queueingStrategy: it should be"),
        ([queue("a", 1, preemption="Any")], "spec.preemption: it should be"),
        ([queue("a", 1), queue("a", 2)], "Keep one of the two"),
        ([queue("a", 1) | {"kind": "clusterqueue"}], "is misspelt"),
        ([queue("a", 1) | {"metadata": {}}], "metadata.name: it is missing"),
        ([manifest(API, "Cohort", "x", parentName="x")], "its own ancestor"),
        ([configuration(waitForPodsReady={"timeout": 5})], "expected a duration"),
    ],
)
def test_a_bad_manifest_is_named(site, documents, words):
    assert words in site.refusal(documents)
