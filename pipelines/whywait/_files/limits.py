"""How far an input may expand. Each limit lies well above real use; docs/limits.md says how far."""

MB, GB = 10**6, 10**9

# Files
FREE_UNPACKED_BYTES, MOST_UNPACKED_RATIO, MOST_UNPACKED_BYTES = 64 * MB, 200, 200 * GB
MOST_MEMBERS = 50_000
DEEPEST_FOLDER = 100
LONGEST_LINE_BYTES = 1 * MB
MOST_COLUMNS = 10_000
MOST_WHOLE_BYTES = 8 * GB  # of a file that is parsed in one piece

# JSON, YAML, TOML and slurm.conf
DEEPEST_NESTING = 200  # pydantic's JSON parser has this limit built in
MOST_ALIASED_VALUES = 1_000_000
MOST_CONFIGURATION_BYTES = 8 * MB  # with all that it includes
MOST_INCLUDES, DEEPEST_INCLUDE = 10_000, 50

# Ranges
MOST_LISTED_HOSTS = 2_000_000  # over all the host lists of one file
MOST_PLACEMENTS, MOST_HOSTS_PER_RUN = 100_000_000, 1_000  # the second is a mean, beyond MOST_LISTED_HOSTS
MOST_TASKS = 10_000_000

# Numbers in a trace
MOST_NODES = 1_000_000  # of a cluster, a job or a host list; also a job's workers
MOST_GPUS = 10_000_000  # of a cluster, a node or a job
LARGEST_AMOUNT = 10**12  # CPUs, GB, weights and other counts
LATEST_S = 10**11  # as Unix time, the year 5138
LONGEST_S = 10**10  # a run, or a whole trace: 317 years
MOST_ALTERNATIVES = 10_000  # in `a|b`
DEEPEST_TREE = 100  # levels of racks, tenants and queues
