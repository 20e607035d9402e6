"""Run the benchmarks, each in a process of its own: `python -m benchmarks [NAME]...`."""

import subprocess
import sys

NAMES = ("presets", "demo", "ingest", "sacct", "report", "functions", "research", "advice")

missed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        missed.append(name)
sys.exit(f"\nFailed, or missed a target: {', '.join(missed)}" if missed else 0)
