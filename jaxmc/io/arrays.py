"""Draws in binary files: NumPy's .npy and .npz, and the NetCDF files of ArviZ."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmc.checks import extra
from jaxmc.errors import FileError
from jaxmc.io.draws import Draws
from jaxmc.io.rows import spacing
from jaxmc.io.text import unreadable


def read_numpy(path: Path) -> Draws:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(path, error) from error
    except ValueError as error:
        raise FileError(
            f"{path} is damaged, or holds Python objects, which are never loaded. "
            "Save arrays of numbers with numpy.save or numpy.savez."
        ) from error
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    if "x" in arrays and (fields := arrays["x"].dtype.names):
        arrays = {field: arrays["x"][field] for field in fields}
    arrays = {name: a[None] if a.ndim == 1 else a for name, a in arrays.items()}
    return _draws(path, arrays, {}, 1, ["The axes were read as (chain, draw, ...)."])


def read_netcdf(path: Path) -> Draws:
    xarray = extra("xarray", "arviz")
    extra("h5netcdf", "arviz")
    try:
        with xarray.open_datatree(path) as tree:
            posterior = tree.children.get("posterior", tree).to_dataset().load()
    except OSError as error:
        raise unreadable(path, error) from error
    except ValueError as error:
        raise FileError(f"{path} is not a NetCDF file. Save it with ArviZ's to_netcdf.") from error
    traces = {
        str(name): values.transpose("chain", "draw", ...)
        for name, values in posterior.items()
        if {"chain", "draw"} <= set(values.dims)
    }
    if not traces:
        raise FileError(
            f"{path} has no posterior with chain and draw dimensions. "
            "Save the sampler's result with ArviZ's to_netcdf."
        )
    labels = {name: [trace[d].values for d in trace.dims[2:]] for name, trace in traces.items()}
    steps = posterior["draw"].values
    thin, notes = spacing(steps[None]) if steps.dtype.kind in "iu" else (1, ())
    arrays = {name: trace.values for name, trace in traces.items()}
    return _draws(path, arrays, labels, thin, list(notes))


def _draws(
    path: Path,
    arrays: dict[str, np.ndarray],
    labels: dict[str, list[Sequence[Any]]],
    thin: int,
    notes: list[str],
) -> Draws:
    variables = {n: a for n, a in arrays.items() if a.ndim and a.size and a.dtype.kind in "biuf"}
    if not variables:
        raise FileError(f"{path} holds no array of real numbers. Save draws as (chain, draw, ...).")
    notes += [
        f"{name!r} holds no draws, and was left out." for name in arrays if name not in variables
    ]
    first = next(iter(variables))
    columns, elements = {}, {}
    for name, values in variables.items():
        if values.shape[:2] != variables[first].shape[:2]:
            raise FileError(
                f"{path}: {first!r} has {variables[first].shape[:2]} chains and draws, but "
                f"{name!r} has {values.shape[:2]}. Save only draws, each as (chain, draw, ...)."
            )
        axes = labels.get(name, [range(size) for size in values.shape[2:]])
        # Repeated labels would make two columns one.
        axes = [axis if len(set(axis)) == len(axis) else range(len(axis)) for axis in axes]
        elements[name] = np.empty(values.shape[2:], dtype=object)
        for index in np.ndindex(values.shape[2:]):
            place = ",".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
            elements[name][index] = column = f"{name}[{place}]" if index else name
            columns[column] = values[:, :, *index]
    return Draws(columns, elements, thin, None, tuple(notes), variables)
