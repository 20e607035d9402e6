"""The parts of a policy. Each field is a key of its TOML file; the defaults together make `fifo`."""

from typing import Annotated, Literal, Self

import tomli_w
from pydantic import Field, model_validator

from whywait_replay.policy.base import Amount, Budget, Count, Factor, Part, Period, Seconds
from whywait_replay.policy.mig import mig_starts
from whywait_replay.policy.research import Allocation, Speed

MigProfile = Literal["1g", "2g", "3g", "4g", "7g"]
PreemptMode = Literal["requeue", "cancel", "off"]


class Weights(Part):
    gpus: Amount = Field(0, description="Weight of a GPU.")
    cpus: Amount = Field(0, description="Weight of a CPU.")
    memory: Amount = Field(0, description="Weight of a GB of memory.")


class Multifactor(Part):
    age: Amount = Field(0, description="Weight of time waited.")
    max_age_s: Period = Field(604_800, description="The wait at which the age factor reaches 1.")
    fair_share: Amount = Field(0, description="Weight of the fair-share factor.")
    algorithm: Literal["fair_tree", "classic"] = Field("fair_tree", description="How that factor is found.")
    size: Amount = Field(0, description="Weight of the job's share of the cluster's nodes and CPUs.")
    favor_small: bool = Field(False, description="Turn the size factor round.")
    gpus: Amount = Field(0, description="Weight of the job's share of its pool's GPUs.")
    priority: Amount = Field(0, description="Weight of the trace's priority, as a share of the highest.")
    pool: Amount = Field(0, description="Weight of the pool's factor.")
    pools: dict[str, Amount] = Field({}, description="Each pool's factor.")
    qos: Amount = Field(0, description="Weight of the QOS's factor.")
    qoses: dict[str, Amount] = Field({}, description="Each QOS's factor.")
    normalise: bool = Field(True, description="Divide pool and QOS factors by the largest.")


class Order(Part):
    by: Literal[
        "arrival",
        "size",
        "true_run_time",
        "predicted_run_time",
        "multifactor",
        "dominant_share",
        "decayed_usage",
        "user_priority",
        "quota_use",
        "borrowing",
        "borrowed_share",
        "share_use",
        "predicted_gpu_time",
        "remaining_time",
        "remaining_gpu_time",
        "attained_service",
        "turns",
        "function",
    ] = Field("arrival", description="Who goes first. Ties go by arrival.")
    tiers: Literal["ignored", "first", "second"] = Field(
        "ignored", description="Whether the trace's priority counts, before or after `by`."
    )
    pool_tiers: dict[str, int] = Field({}, description="Tiers by pool, in place of the trace's priority.")
    per: Literal["tenant", "user"] = Field("tenant", description="Whose share or usage counts.")
    half_life_s: Seconds = Field(604_800, description="How fast past usage fades; 0: never.")
    period_s: Period = Field(300, description="How often usage-based priorities are recomputed.")
    billing: Weights = Field(Weights(gpus=1), description="What a second of a job adds to usage.")
    billing_max: bool = Field(False, description="Bill the largest weighted resource, not their sum.")
    thresholds: tuple[Budget, ...] = Field(
        (), description="GPU-seconds of attained service at which a job drops a level; none: no levels."
    )
    promote_after: Amount = Field(
        0,
        description="A job starts afresh once it has waited this many times as long as it has run; 0: never.",
    )
    gittins: bool = Field(False, description="Within a level, the highest Gittins index goes first.")
    function: str | None = Field(None, description="The user's own key, as `file.py:name`.")
    ages: bool = Field(
        False,
        description="Keys are found at each decision. On if the function reads `now` or takes the state.",
    )
    multifactor: Multifactor = Multifactor()

    @property
    def remembers_usage(self) -> bool:
        return self.by in ("multifactor", "decayed_usage", "user_priority")

    @property
    def shifts(self) -> bool:
        """Whether a job's place in line depends on what others hold or have used."""
        return self.consumer is not None or self.by in (
            "quota_use",
            "borrowing",
            "borrowed_share",
            "share_use",
        )

    @property
    def consumer(self) -> Literal["tenant", "user"] | None:
        """Whose holdings and usage it keeps track of."""
        if self.by == "multifactor":
            return "user"
        return self.per if self.remembers_usage or self.by == "dominant_share" else None


class Quota(Part):
    """A row of the trace's `quotas` table, or one that a policy puts in its place."""

    tenant: str | None = None
    user: str | None = None
    qos: str | None = None
    gpu_type: str | None = None
    parent: str | None = None
    gpus: Amount | None = None
    ceiling: Amount | None = None
    lendable: Amount | None = None
    weight: Amount | None = None
    cpus: Amount | None = None
    memory_gb: Amount | None = None
    jobs: Annotated[int, Field(ge=0, le=10**10)] | None = None
    gpu_hours: Budget | None = None
    pool: str | None = None
    resource: str | None = None
    minutes: Literal["running", "used", "committed"] | None = None
    amount: Annotated[float, Field(ge=0)] | None = None
    half_life_s: Seconds | None = None
    flavor: str | None = None
    guaranteed_cpus: Amount | None = None
    guaranteed_memory_gb: Amount | None = None
    from_s: int | None = None
    until_s: int | None = None


class Sharing(Part):
    mode: Literal["none", "hard", "borrow", "shares"] = Field(
        "hard",
        description="Quotas are ignored, are caps, are lent while idle, or give way to computed shares.",
    )
    pools: Literal["keep", "merge"] = Field("keep", description="Whether jobs stay in their pools.")
    burst: Factor | None = Field(None, description="The ceiling, as a multiple of a quota that states none.")
    surplus: Literal["proportion", "over_quota"] = Field(
        "proportion", description="Shares divide the whole cluster by weight, or only what quotas leave."
    )
    weights: Literal["quota", "equal"] = Field(
        "quota", description="A tenant's weight, where none is stated."
    )
    admission: bool = Field(False, description="A job takes its quota first, and looks for nodes afterwards.")
    cluster_cohort: bool = Field(
        True, description="Tenants without a parent lend to, and borrow from, the cluster as a whole."
    )
    user_gpus: Amount | None = Field(None, description="Most GPUs that one user may hold.")
    user_factor: Amount | None = Field(None, description="The same, as a multiple of their tenant's quota.")
    gpu_hours: Budget | None = Field(
        None, description="Each tenant's budget; once spent, nothing more starts."
    )
    budget_period_s: Period = Field(604_800, description="How often budgets are renewed.")
    quotas: tuple[Quota, ...] = Field((), description="Rows that replace the trace's for the same owner.")


class Blocking(Part):
    mode: Literal["strict", "per_tenant", "skip", "easy", "conservative"] = Field(
        "strict", description="What a job that finds no nodes does to later ones."
    )
    quota_blocks: bool = Field(
        True, description="Under `strict`, a job stopped by a limit holds back its tenant's later jobs."
    )
    round_s: Seconds = Field(0, description="Decide only at multiples of this; 0: on every event.")
    reserve_after_s: Seconds | None = Field(
        None, description="After this wait, nodes are drained for the first such job in line."
    )
    backfill_every_s: Seconds = Field(0, description="Backfill only this often, and be strict in between.")
    depth: Count = Field(500, description="Most reservations in one conservative plan.")
    horizon_s: Period | None = Field(None, description="A job that would start later gets no reservation.")
    resolution_s: Period = Field(1, description="Planned times are rounded to this.")
    whole_nodes: bool = Field(False, description="A reservation covers whole nodes.")
    estimate: Literal["history", "fixed", "oracle", "function"] = Field(
        "history", description="Stands in for a missing time limit: the mean of its user's last two runs, "
        "`estimate_s`, or the true run time. A `function` estimates every job, whatever its limit."
    )  # fmt: skip
    function: str | None = Field(None, description="The user's own run-time predictor, as `file.py:name`.")
    estimate_s: Period = Field(3600, description="The fixed estimate, and the one for a user's first job.")
    cycle_s: Seconds | None = Field(
        None, description="How long the real scheduler may take to notice room. If set, history is judged "
        "by this order and cycle."
    )  # fmt: skip
    kill_at_limit: bool = Field(False, description="Jobs end at their time limit.")


class Placement(Part):
    rule: Literal[
        "consolidate",
        "best_fit",
        "first_fit",
        "spread",
        "least_allocated",
        "most_allocated",
        "binpack",
        "least_used",
        "fewest_cpus",
        "fewest_jobs",
        "most_free",
        "nomad",
        "pack_then_spread",
        "least_fragmentation",
        "affinity",
        "consecutive",
        "function",
    ] = Field("consolidate", description="Which node a worker goes to.")
    weights: Weights = Field(Weights(cpus=1, memory=1), description="What the scored rules look at.")
    function: str | None = Field(None, description="The user's own cost of a node, as `file.py:name`.")
    locality: Literal["consolidate", "any"] = Field(
        "consolidate", description="A job takes the fewest nodes, or GPUs wherever they are free."
    )
    topology: Literal["ignored", "preferred", "required"] = Field(
        "ignored", description="Whether a job of several nodes stays within one domain."
    )
    domain: Literal["nvlink", "leaf", "spine"] = Field("leaf", description="The domain that is required.")
    relax_after_s: Period | None = Field(
        None, description="After each such wait, give up a required domain, and then locality."
    )
    exclusive: bool = Field(False, description="Every job has its nodes to itself.")
    gangs: bool = Field(True, description="Place all workers or none; else pod by pod.")
    timeout_s: Period | None = Field(None, description="An admitted job lets go after waiting this long.")
    backoff_s: Period = Field(
        60, description="And stays out this long, and a second more for each that let go with it."
    )
    grow_while_free: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None,
        description="While this share of GPUs is free, jobs double within their node; they shrink on demand.",
    )


class Preemption(Part):
    when: tuple[Literal["priority", "qos", "reclaim", "defragment", "order"], ...] = Field(
        (), description="Reasons for which a waiting job may evict others."
    )
    mode: PreemptMode = Field("requeue", description="What becomes of a victim; `off` shelters jobs.")
    youngest_first: bool = Field(
        True,
        description="Of equals, evict the latest to start; else the one on fewest nodes, then the first.",
    )
    function: str | None = Field(
        None, description="The user's own cost of evicting a job, as `file.py:name`. The lowest goes first."
    )
    for_limits: bool = Field(True, description="A job that a limit holds may evict others to get under it.")
    within_tenant: bool = Field(False, description="Priority evicts only a tenant's own jobs.")
    priority_gap: Count = Field(1, description="How far below the claimant's a victim's priority must be.")
    protected_from: int | None = Field(None, description="Jobs of this priority or more are never evicted.")
    reclaim_to: Literal["quota", "share"] = Field("quota", description="What a tenant may take back.")
    above_use: Annotated[float, Field(ge=0, le=1)] = Field(
        0, description="Evict only while this share of the claimant's nodes' GPUs is allocated."
    )
    after_s: Seconds = Field(0, description="How long a job waits before it evicts.")
    min_run_s: Seconds = Field(0, description="How long a job runs before it can be evicted.")
    max_moves: Count = Field(16, description="Most jobs moved to defragment for one.")
    grace_s: Seconds = Field(30, description="How long a victim runs on.")
    own_grace: bool = Field(
        False, description="A job's own `grace_s` counts instead. Setting `grace_s` alone turns this off."
    )
    checkpoint_every_s: Seconds = Field(1800, description="How often jobs save their work; 0: never.")
    checkpoint_takes_s: Seconds = Field(
        60, description="A victim with this much grace saves before it stops."
    )
    restart_s: Seconds = Field(60, description="How long a victim holds GPUs before it works again.")
    requeue_s: Seconds = Field(0, description="How long a victim stays out of the queue.")
    hold_s: Seconds = Field(0, description="The same, as a hold: it is no wait, and the job arrives anew.")


class Pool(Part):
    """Settings for the jobs of one pool, in place of the policy's own."""

    default: bool = Field(False, description="Its settings also hold for jobs in no listed pool.")
    estimate_s: Period | None = Field(None, description="Stands in for a missing time limit.")
    exclusive: bool = Field(False, description="Its jobs have their nodes to themselves.")
    least_allocated: bool = Field(False, description="Its jobs are placed by the rule `least_allocated`.")
    billing: Weights | None = Field(None, description="What a second of its jobs adds to usage.")
    preempt_mode: PreemptMode | None = Field(None, description="What becomes of its jobs as victims.")
    grace_s: Seconds | None = Field(None, description="How long they run on.")


class Queue(Part):
    """How one tenant's jobs are admitted. It can narrow `blocking.mode` and `preemption.when`, not widen."""

    strict: bool = Field(True, description="Under `per_tenant`, its first job holds back the rest.")
    within: Literal["never", "lower", "lower_or_newer"] = Field(
        "lower", description="Which of its own jobs it evicts for priority."
    )
    reclaim: Literal["never", "lower", "any"] = Field("any", description="Which borrowers it evicts.")
    evicts_to_borrow: bool = Field(False, description="It evicts borrowers of lower priority to borrow too.")
    evicts_to_borrow_up_to: int | None = Field(None, description="The highest priority of such a victim.")
    stops_to_borrow: bool = Field(True, description="It takes the first flavor in which it can borrow.")
    stops_to_evict: bool = Field(False, description="It takes the first flavor in which it can evict.")
    prefers: Literal["borrowing", "evicting"] = Field("borrowing", description="Where flavors offer both.")


_PLAIN_POOL, _PLAIN_QUEUE = Pool(), Queue()


class SharedGpus(Part):
    mode: Literal["share", "memory", "whole", "mig", "mps", "time_slice"] = Field(
        "share", description="What a job that asks for a fraction of a GPU gets."
    )
    slowdown: Factor = Field(1.25, description="Its run time under `mps` and `time_slice`, as a multiple.")
    replicas: Annotated[int, Field(ge=2, le=1000)] = Field(4, description="Time slices in a GPU.")
    mig_layout: tuple[MigProfile, ...] = Field((), description="A fixed layout; empty: cut on demand.")
    mig_gpus: Count = Field(1, description="GPUs of each node that have the fixed layout.")
    recut_s: Seconds = Field(30, description="What cutting a new MIG instance adds to a job's start.")
    pack: bool = Field(False, description="A one-GPU job that finds none free shares another's.")


class State(Part):
    """What a user's functions remember. Each is given as `file.py:name`."""

    new: str | None = Field(None, description="Makes the arrays that the user's functions share in a replay.")
    on_start: str | None = Field(None, description="Called for each worker of a job that starts.")
    on_end: str | None = Field(None, description="Called when a job has run to its end.")


class Policy(Part):
    """A scheduling policy: what it is called, what it stands for, and its parts."""

    name: str = Field(exclude=True)
    summary: str = ""
    models: tuple[str, ...] = ()
    leaves_out: tuple[str, ...] = ()
    recorded: bool = False  # judge history by these limits and this locality rule, and replay nothing
    reads_run_times: bool = False  # a user's function or allocator does
    order: Order = Order()
    sharing: Sharing = Sharing()
    blocking: Blocking = Blocking()
    placement: Placement = Placement()
    preemption: Preemption = Preemption()
    shared_gpus: SharedGpus = SharedGpus()
    speed: Speed = Speed()
    allocation: Allocation = Allocation()
    state: State = State()
    pools: dict[str, Pool] = Field({}, description="Settings that differ by pool.")
    queues: dict[str, Queue] = Field({}, description="Settings of admission that differ by tenant.")

    def of_pools(self, pools: frozenset[str]) -> Pool:
        """For a job with a choice of pools, the first by name that is listed counts."""
        own = [self.pools[name] for name in sorted(pools) if name in self.pools]
        return (own or [pool for pool in self.pools.values() if pool.default] or [_PLAIN_POOL])[0]

    def of_tenant(self, tenant: str) -> Queue:
        """With what the policy as a whole rules out turned off."""
        own, when = self.queues.get(tenant, _PLAIN_QUEUE), self.preemption.when
        return own.model_copy(
            update={
                "strict": own.strict and self.blocking.mode in ("per_tenant", "strict"),
                "within": own.within if "priority" in when else "never",
                "reclaim": own.reclaim if "reclaim" in when else "never",
            }
        )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        mig_starts(self.shared_gpus.mig_layout)
        order, when, quota_first = self.order, self.preemption.when, self.admits
        conflicts = {
            "preemption by priority needs order.tiers": "priority" in when and order.tiers == "ignored",
            "order.thresholds must rise": list(order.thresholds) != sorted(set(order.thresholds)),
            "packing and growing need whole gangs with no step of admission": self.resizes and quota_first,
            "packing needs shared_gpus.mode = 'share'": self.shared_gpus.pack
            and self.shared_gpus.mode != "share",
            "an allocator needs blocking.round_s": self.allocates and not self.blocking.round_s,
            "an allocator needs whole gangs with no step of admission": self.allocates and quota_first,
            "an allocator alone decides who runs, so preemption.when must be empty": self.allocates
            and self.preempts,
            "a victim function needs a reason to evict in preemption.when, other than defragment": (
                self.preemption.function is not None and set(when) <= {"defragment"}
            ),
            "state.on_start and state.on_end need state.new": (self.state.on_start or self.state.on_end)
            and not self.state.new,
            "queues needs sharing.admission": self.queues and not self.sharing.admission,
            "allocation.elastic needs an allocator": self.allocation.elastic and not self.allocates,
            "placement.timeout_s needs sharing.admission, or placement.gangs = false": (
                self.placement.timeout_s is not None and not quota_first
            ),
        }
        for rule, broken in conflicts.items():
            if broken:
                raise ValueError(rule)
        return self

    @property
    def judges_order(self) -> bool:
        """Whether it knows enough of the scheduler that made history to say whom a job stood behind."""
        return self.recorded and self.blocking.cycle_s is not None

    @property
    def allocates(self) -> bool:
        return self.allocation.allocator != "none"

    @property
    def resizes(self) -> bool:
        """Whether the kernel itself packs or grows running jobs."""
        return self.shared_gpus.pack or self.placement.grow_while_free is not None

    @property
    def models_speed(self) -> bool:
        """Whether jobs need a model of their speed: everywhere, or only where the policy resizes them."""
        scales = self.allocation.allocator == "pollux" and self.allocation.elastic
        return self.speed.mode == "model" or self.resizes or scales

    @property
    def preempts(self) -> bool:
        """Whether a waiting job can disturb running ones."""
        return bool(self.preemption.when) or self.resizes

    @property
    def plans(self) -> bool:
        """Whether it makes reservations."""
        return self.blocking.mode in ("easy", "conservative") or self.blocking.reserve_after_s is not None

    @property
    def admits(self) -> bool:
        """Whether taking quota and finding nodes are two steps."""
        return self.sharing.admission or not self.placement.gangs

    @property
    def admits_in_cycles(self) -> bool:
        """Whether tenants' first jobs are admitted as Kueue admits them."""
        return self.sharing.admission and (self.order.by.startswith("borrow") or bool(self.queues))

    @property
    def ages(self) -> bool:
        """Whether the keys of waiting jobs change while they wait."""
        return self.order.by == "function" and self.order.ages

    @property
    def computes_shares(self) -> bool:
        """Whether it divides the cluster among the tenants that want it."""
        reclaims = "reclaim" in self.preemption.when and self.preemption.reclaim_to == "share"
        return self.sharing.mode == "shares" or self.order.by == "share_use" or reclaims

    @property
    def oracle(self) -> bool:
        """Whether it reads true run times, which no real scheduler knows."""
        estimates = self.plans or self.order.by == "predicted_run_time"
        orders = (
            self.order.by in ("true_run_time", "remaining_time", "remaining_gpu_time") or self.order.gittins
        )
        return (
            orders
            or self.reads_run_times
            or self.allocation.oracle
            or (estimates and self.blocking.estimate == "oracle")
        )

    def to_toml(self) -> str:
        """Every setting, as a policy file."""
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))
