"""A recording as a snapshot's values and arrays, and back."""

import dataclasses
from typing import Any

import jax

from jaxmc.engine.chains import Tally
from jaxmc.engine.checkpoint import Checkpoint, Snapshot
from jaxmc.engine.periodicity import hidden_period
from jaxmc.engine.recording import Recording, Streamed
from jaxmc.engine.run import Run, SavedSource
from jaxmc.engine.store import by_chain
from jaxmc.reducers.autocovariance import Autocovariance
from jaxmc.reducers.moments import Moments

_REDUCERS = {"moments": Moments, "autocovariance": Autocovariance}


def take(recording: Recording, fixed: Snapshot, checksums: list[int]) -> Snapshot:
    chains, positions = recording.chains, recording.chains.positions()
    streamed = {name: part for name, part in recording.merged().items() if part.carries}
    values = {
        "draws": recording.draws,
        "step": chains.step,
        "tally": chains.tally,
        "hidden_period": hidden_period(chains, recording.thin) if recording.draws else None,
        "observed": _describe(chains.value_shapes),
        "position": _describe(positions),
        "checksums": checksums,
        "reducers": {k: list(map(dataclasses.asdict, v.reducers)) for k, v in streamed.items()},
    }
    arrays = {"states": jax.tree.leaves(chains.export()), "final": jax.tree.leaves(positions)}
    for name, part in streamed.items():
        arrays |= {f"{name}.{i}": list(carry) for i, carry in enumerate(part.carries or ())}
    return Snapshot(fixed.values | values, fixed.arrays | arrays)


def restore(recording: Recording, snapshot: Snapshot) -> None:
    recording.chains.restore(snapshot.arrays["states"], snapshot.values["step"])
    recording.chains.tally = Tally(*snapshot.values["tally"])
    recording.streamed |= _streamed(snapshot)


def open_run(checkpoint: Checkpoint) -> Run:
    snapshot = checkpoint.latest()
    if snapshot is None:
        raise checkpoint.error("does not exist, or holds no run.")
    values, settings = snapshot.values, snapshot.values["settings"]
    if "warmup" in values:
        raise checkpoint.error(
            "stopped in its warm-up, and has no draws yet. Run its script again."
        )
    # JAX orders a dictionary by its keys, which need not be the order that was saved.
    order, tree = jax.tree.flatten(_rebuild(values["observed"], range(len(values["observed"]))))
    rows = checkpoint.draws(values, verify=True) if settings["keep"] else None
    streamed = {
        name: Streamed([part.reducers[i] for i in order], [(part.carries or [])[i] for i in order])
        for name, part in _streamed(snapshot).items()
    }
    tally = Tally(*values["tally"])
    return Run(
        **{name: settings[name] for name in ("chains", "burn", "thin", "seed")},
        length=values["draws"],
        acceptance=tally.acceptance,
        undefined=tally.undefined,
        _tree=tree,
        _kept=rows and [by_chain(rows[i]) for i in order],
        _streamed=streamed,
        _hidden_period=values["hidden_period"],
        _source=SavedSource(_rebuild(values["position"], snapshot.arrays["final"])),
    )


def _streamed(snapshot: Snapshot) -> dict[str, Streamed]:
    return {
        name: Streamed(
            [_REDUCERS[name](**fields) for fields in reducers],
            [tuple(snapshot.arrays[f"{name}.{i}"]) for i in range(len(reducers))],
        )
        for name, reducers in snapshot.values["reducers"].items()
    }


def _describe(tree: Any) -> list[dict[str, Any]]:
    """Each leaf's path: a number indexes a sequence, and a list of one holds a key or a name."""

    def step(key: Any) -> Any:
        if isinstance(key, jax.tree_util.SequenceKey):
            return key.idx
        name = getattr(key, "key", getattr(key, "name", None))
        return [name if isinstance(name, int) else str(name)]

    return [
        {"path": list(map(step, path)), "shape": leaf.shape, "dtype": leaf.dtype.str}
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def _rebuild(described: list[dict[str, Any]], leaves: Any) -> Any:
    """Sequences come back as tuples, and every other container as a dictionary."""

    def build(entries: list[tuple[list[Any], Any]]) -> Any:
        if not entries[0][0]:
            return entries[0][1]
        groups: dict[Any, list[Any]] = {}
        for (head, *rest), leaf in entries:
            groups.setdefault(head[0] if isinstance(head, list) else head, []).append((rest, leaf))
        children = {key: build(group) for key, group in groups.items()}
        return children if isinstance(entries[0][0][0], list) else tuple(children.values())

    return build([(entry["path"], leaf) for entry, leaf in zip(described, leaves, strict=True)])
