"""How long a newcomer waits: the demo cold and warm, and the quick commands."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WHYWAIT = Path(sys.executable).with_name("whywait")


def seconds(folder: Path, workspace: str, *arguments: str) -> float:
    variables = os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba"), "WHYWAIT_WORKSPACE": workspace}
    began = time.perf_counter()
    subprocess.run([WHYWAIT, *arguments], cwd=folder, env=variables, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    steps = [
        ("Demo, cold: the kernel compiles", "first", "run"),
        ("Demo, warm: a new workspace", "second", "run"),
        ("Demo, again: runs are reused", "second", "run"),
        ("whywait sql", "second", "sql", "SELECT policy, avg(wait_s) FROM outcomes GROUP BY policy"),
        ("whywait --help", "second", "--help"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for label, *step in steps:
            print(f"{label:<34}{seconds(Path(folder), *step):6.1f} s", flush=True)


if __name__ == "__main__":
    main()
