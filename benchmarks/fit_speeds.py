"""Fits the speed model to the Gavel and Pollux profiles, rewrites models.toml, and prints the errors.

Run `python -m benchmarks.fit_speeds FOLDER`. docs/research.md describes the folder.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import least_squares

import whywait_replay.speed
from whywait_replay.policy.research import GpuType, Model
from whywait_replay.speed.steps import efficiency, on_type, step_s

HEADER = """\
# Written by `python -m benchmarks.fit_speeds`. docs/research.md explains the keys and gives the errors.
# Fitted to measurements by the authors of
#   Gavel (Narayanan et al., OSDI 2020; github.com/stanford-futuredata/gavel, MIT), and
#   Pollux (Qiao et al., OSDI 2021; github.com/petuum/adaptdl, Apache-2.0).
"""
STAGES = 10
OTHER_TYPES = ("p100", "k80")  # Gavel's step times are stated for the V100
# Pollux measured one GPU type, so each of its models borrows the types of the most similar Gavel model.
KIN = {
    "bert": "transformer",
    "cifar10": "resnet-18",
    "deepspeech2": "lm",
    "imagenet": "resnet-50",
    "ncf": "recommendation",
    "yolov3": "resnet-50",
}
MOST_PER_GPU = {"yolov3": 8}  # the authors' limit; larger batches were timed but not trained


def steps_measured(folder: Path) -> pl.DataFrame:
    """Pollux's step times for one model."""
    digits = pl.col("placement").str.split("").cast(pl.List(pl.Int64))
    placed = pl.read_csv(folder / "placements.csv", schema_overrides={"placement": pl.String}).with_columns(
        num_nodes=digits.list.len().cast(pl.Int64), num_replicas=digits.list.sum()
    )
    rows = pl.concat([placed, pl.read_csv(folder / "scalability.csv")], how="diagonal")
    return rows.select(
        "sync_time",
        gpu_type=pl.lit(""),
        gpus="num_replicas",
        nodes="num_nodes",
        batch="local_bsz",
        seconds="step_time",
    ).filter(pl.col("batch") <= MOST_PER_GPU.get(folder.name, np.inf))


def throughputs_measured(path: Path) -> dict[str, pl.DataFrame]:
    """Gavel's, by model. Its steps are counted over all GPUs, and a spread job has one GPU a server."""
    rows = pl.read_csv(path).filter(
        pl.col("steps_per_second") > 0, pl.col("consolidated") | (pl.col("gpus") > 1)
    )
    rows = rows.select(
        "gpu_type",
        "gpus",
        name=pl.col("model").str.extract(r"^(\S+)").str.to_lowercase(),
        nodes=pl.when("consolidated").then(1).otherwise("gpus"),
        batch=pl.col("model").str.extract(r"batch size (\d+)").cast(pl.Int64).fill_null(1),
        seconds=pl.col("gpus") / pl.col("steps_per_second"),
    )
    return {name: part for (name,), part in sorted(rows.partition_by("name", as_dict=True).items())}


def log_errors(model: Model, rows: pl.DataFrame) -> np.ndarray:
    errors = []
    for (name,), part in rows.partition_by("gpu_type", as_dict=True).items():
        gpus, nodes, batch, seconds = (part[key].to_numpy() for key in ("gpus", "nodes", "batch", "seconds"))
        typed = on_type(model, model.gpu_types.get(name, GpuType()))
        errors.append(np.log(step_s(typed, gpus, nodes, gpus * batch) / seconds))
    return np.concatenate(errors)


def fit_steps(rows: pl.DataFrame) -> Model:
    """Least squares on log time, with each GPU count weighing the same."""
    types = [name for name in OTHER_TYPES if name in rows["gpu_type"]]
    unit, least, most = rows["seconds"].median(), rows["batch"].min(), rows["batch"].max()
    spread = rows["gpus"].max() > 1
    rows = rows.sort("gpu_type", maintain_order=True)
    weights = rows.select(pl.len().over("gpus", pl.col("nodes") > 1)).to_series().to_numpy() ** -0.5

    def model_of(x: np.ndarray) -> Model:
        times, multiples = x[:7] * unit * [1, 1, *[spread] * 5], np.exp(x[8:]).reshape(-1, 4)
        return Model(
            fixed_s=times[0],
            sample_s=times[1] / most,
            node_sync_s=times[2:4].tolist(),
            network_sync_s=times[4:7].tolist(),
            overlap=x[7] if spread else 1,
            gpu_batch=(least, most),
            most_gpus=rows["gpus"].max(),
            gpu_types={
                name: dict(zip(GpuType.model_fields, own, strict=True))
                for name, own in zip(types, multiples, strict=True)
            },
        )

    def residuals(x: np.ndarray) -> np.ndarray:
        # The small second term keeps at 1 a multiple that the measurements do not determine.
        return np.concatenate([log_errors(model_of(x), rows) * weights, 0.02 * x[8:]])

    extra = 4 * len(types)
    start = [0.2, 0.8, 0.1, 0.01, 0.5, 0.01, 0.01, 1.5, *[0] * extra]
    bounds = ([0, 1e-3, 0, 0, 0, 0, 0, 1, *[-3] * extra], [*[100] * 7, 10, *[3] * extra])
    return model_of(least_squares(residuals, start, bounds=bounds).x)


def fit_noise(folder: Path) -> tuple[dict, np.ndarray]:
    """The noise scale that best gives each stage's steps at every batch size, and the errors in all steps."""
    runs = {
        int(path.stem.split("-")[1]): pl.read_csv(path) for path in sorted(folder.glob("validation-*.csv"))
    }
    batch = np.array(list(runs))
    least, stages = int(batch.min()), min(STAGES, len(runs[batch.min()]))
    edges = np.linspace(0, runs[least]["progress"][-1], stages + 1)
    steps = np.diff(
        [np.interp(edges, [0, *run["progress"]], [0, *run["iteration"]]) for run in runs.values()]
    )

    def predicted(log_noise: np.ndarray) -> np.ndarray:
        return edges[1] * least / batch[:, None] / efficiency(np.exp(log_noise), least, batch[:, None])

    start = np.full(stages, np.log(batch.max()))
    found = least_squares(lambda x: np.log(predicted(x) / steps).ravel(), start, bounds=(0, 20)).x
    keys = {"total_batch": (least, int(batch.max())), "noise": tuple(np.exp(found).tolist())}
    return keys, np.log(predicted(found).sum(1) / steps.sum(1))


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{round(value, 9):.3g}") if isinstance(value, float) else value


def compute_only(gpu_types: dict[str, dict]) -> dict[str, dict]:
    """Sync times belong to Gavel's servers, not to their GPUs, so they are not lent."""
    return {
        name: {key: value for key, value in multiples.items() if not key.endswith("sync")}
        for name, multiples in gpu_types.items()
    }


def percent(errors: np.ndarray, quantile: float) -> str:
    return f"{np.quantile(np.abs(np.expm1(errors)), quantile):.0%}"


def fit(profiles: Path) -> dict[str, dict]:
    measured = throughputs_measured(profiles / "gavel" / "throughputs.csv")
    measured |= {name: steps_measured(profiles / "pollux" / name) for name in KIN}
    fitted: dict[str, dict] = {}
    print("| Model | Measurements | Step time, median | 90th percentile | Steps to finish, worst |")
    print("|---|--:|--:|--:|--:|")
    for name, rows in measured.items():
        keys, in_steps = fit_steps(rows).model_dump(exclude_defaults=True), ""
        if name in KIN:
            noise, errors = fit_noise(profiles / "pollux" / name)
            keys |= noise | {"gpu_types": compute_only(fitted[KIN[name]]["gpu_types"])}
            in_steps = percent(errors, 1)
        else:
            keys["gpu_types"]["v100"] = {}
        fitted[name] = rounded(keys)
        errors = log_errors(Model(**fitted[name]), rows)
        print(f"| `{name}` | {len(rows):,} | {percent(errors, 0.5)} | {percent(errors, 0.9)} | {in_steps} |")
    return fitted


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    path = Path(whywait_replay.speed.__file__).with_name("models.toml")
    path.write_text(f"{HEADER}\n{as_toml(fit(Path(sys.argv[1])))}", "utf-8")


def as_toml(models: dict[str, dict]) -> str:
    """A line for each key, which tomli-w does not offer."""
    lines = []
    for name, keys in models.items():
        lines += [f"[{name}]", *(f"{key} = {value}" for key, value in keys.items() if key != "gpu_types")]
        for gpu_type, multiples in keys["gpu_types"].items():
            pairs = ", ".join(f"{key} = {value}" for key, value in multiples.items() if value != 1)
            lines.append(f"gpu_types.{gpu_type} = {{{pairs}}}")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
