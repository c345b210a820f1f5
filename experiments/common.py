"""What the experiments share: their options, and results that say where they came from."""

import argparse
import csv
import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with --seed, --quick and --out, to which a script may add its own options."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--seed", type=int, default=0, help="default: 0")
    options.add_argument("--quick", action="store_true", help="a small, rough run")
    options.add_argument("--out", type=Path, default=Path("results"), help="default: results/")
    return options


def provenance(args: argparse.Namespace) -> dict[str, Any]:
    """The settings, the device and the versions behind a result."""
    device = jax.devices()[0]
    count = os.cpu_count() if device.platform == "cpu" else jax.device_count()
    return {
        "seed": args.seed,
        "quick": args.quick,
        "device": f"{count} x {device.device_kind} ({platform.machine()})",
        "python": platform.python_version(),
        **{name: version(name) for name in ("jaxmc", "jax", "numpy")},
    }


def save_table(args: argparse.Namespace, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write `name`.csv, with the provenance in every row so that files can be joined."""
    source = provenance(args)
    with _path(args, f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*rows[0], *source])
        writer.writeheader()
        writer.writerows({**row, **source} for row in rows)


def save_figure(args: argparse.Namespace, name: str, figure: Any) -> None:
    """Write `name`.png, with the provenance along its foot."""
    footer = ", ".join(f"{key} {value}" for key, value in provenance(args).items())
    figure.supxlabel(footer, fontsize="x-small", color="0.4")
    figure.savefig(_path(args, f"{name}.png"), dpi=150)


def _path(args: argparse.Namespace, filename: str) -> Path:
    args.out.mkdir(parents=True, exist_ok=True)
    print(f"Writing {args.out / filename}")
    return args.out / filename
