"""`convcost-baseline.json`: what each model cost when it was last accepted. Each config in its folder has a part."""

import json
import subprocess
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from convcost.commands.check.config import Config
from convcost.commands.check.snapshot import RULES, BlockRecord, Snapshot
from convcost.commands.json_text import json_text
from convcost.errors import ConvcostError
from convcost.files import BASELINE_NAME, Kind, read_text, write_file
from convcost.graph import BITS

VERSION = 2
_MOST_BYTES = 200 * 10**6
_BLOCK_KEYS = {"name": str, "op": str, "shape": str, "params": int, "macs": int, "memory": int, "field": str}
_TOTAL_KEYS = {"params": int, "macs": int, "peak_memory_bytes": int, "receptive_field": list | None}
_STORED_KEYS = {"weights": str, "activations": str, "weight_bytes": int}
_SETTING_KEYS = ("input", "dtype", "set", "until", "part", "train")

Part = dict[str, Snapshot]  # by the model's name


class NewerBaseline(ConvcostError):
    pass


class DamagedBaseline(ConvcostError):
    pass


class Baseline(NamedTuple):
    own: Part
    others: dict[str, Part]  # by the name of their config


def read_baseline(config: Config) -> Baseline | None:
    path = config.baseline_path
    return _parse(read_text(path, _MOST_BYTES), str(path), config) if path.exists() else None


def read_baseline_at(ref: str, config: Config) -> Baseline | None:
    """As it was in a commit."""

    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", *arguments], cwd=config.path.parent, capture_output=True)
        except (OSError, ValueError) as error:
            raise ConvcostError(f"--against cannot run git: {error}.") from None

    commit = git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        cause = commit.stderr.decode(errors="replace").strip().partition("\n")[0]
        advice = cause or "A shallow clone may lack it: in GitHub Actions, give the checkout `fetch-depth: 0`."
        raise ConvcostError(f"git finds no commit '{ref}'. {advice}")
    file = git("cat-file", "blob", f"{commit.stdout.decode().strip()}:./{BASELINE_NAME}")
    return None if file.returncode else _parse(file.stdout, f"{BASELINE_NAME} in {ref}", config)


def write_baseline(config: Config, own: Part, others: Mapping[str, Part]) -> None:
    parts = {**others, config.path.name: own}
    configs = {
        name: {model: parts[name][model].to_dict() for model in sorted(parts[name])}
        for name in sorted(parts)
        if parts[name]
    }
    write_file(config.baseline_path, json_text({"schema": VERSION, "configs": configs}), Kind.BASELINE)


def _parse(text: str | bytes, name: str, config: Config) -> Baseline:
    try:
        data = _expect(json.loads(text), {"schema": int})
        if data["schema"] > VERSION:
            message = f"{name} has format {data['schema']}, but this convcost reads up to {VERSION}. Upgrade convcost."
            raise NewerBaseline(message)
        if data["schema"] < 1:
            raise ValueError(f"there is no format {data['schema']}")
        if data["schema"] == 1:
            return _from_format_1(_expect(data, {"models": dict})["models"], config)
        configs = _expect(data, {"configs": dict})["configs"]
        _expect(configs, dict.fromkeys(configs, dict))
        parts = {owner: {model: _snapshot(entry) for model, entry in part.items()} for owner, part in configs.items()}
    except (ValueError, RecursionError) as error:
        raise DamagedBaseline(f"The baseline {name} is damaged: {error}.") from None
    owner = config.path.name
    if owner not in parts and len(orphans := [name for name in parts if config.has_gone(name)]) == 1:
        (owner,) = orphans  # this config has been renamed
    return Baseline(parts.pop(owner, {}), parts)


def _from_format_1(models: dict[str, Any], config: Config) -> Baseline:
    """It did not say which config wrote it, so each gets the models that it names."""
    neighbours = config.neighbours()
    claims = Counter(name for names in (config.tracked, *neighbours.values()) for name in names)
    snapshots = {}
    for name, entry in models.items():
        _expect(entry, {"inputs": list, "dtype": str})
        settings = {"input": ", ".join(map(str, entry["inputs"])), "dtype": entry["dtype"]}
        snapshots[name] = _snapshot(entry | {"rules": 1, "settings": settings, "stored": {}})
        snapshots[name] = snapshots[name]._replace(may_be_anothers=claims[name] > 1)
    others = {
        other: {name: snapshots[name] for name in names if name in snapshots} for other, names in neighbours.items()
    }
    theirs = {name for part in others.values() for name in part}
    own = {name: snapshot for name, snapshot in snapshots.items() if name in config.tracked or name not in theirs}
    return Baseline(own, others)


def _expect(table: Any, kinds: Mapping[str, Any]) -> dict[str, Any]:
    for key, kind in kinds.items():
        is_present = isinstance(table, dict) and key in table
        if not is_present or not isinstance(table[key], kind) or isinstance(table[key], bool):
            raise ValueError(f"'{key}' is missing or of the wrong type")
    return table


def _snapshot(entry: Any) -> Snapshot:
    _expect(entry, {"rules": int, "settings": dict, "stored": dict, "totals": dict, "blocks": list})
    if entry["rules"] > RULES:
        raise NewerBaseline("The baseline was counted under newer rules than this convcost has. Upgrade convcost.")
    totals = _expect(entry["totals"], _TOTAL_KEYS)
    if entry["rules"] > 1:
        _expect(totals, {"weight_bytes": int, "receptive_field_certainty": str})
        if _expect(entry["settings"], dict.fromkeys(_SETTING_KEYS, str))["train"]:
            _expect(totals, {"backward_macs": int, "train_memory_bytes": int})
        if "arena_bytes" in totals or "flash_bytes" in totals:
            _expect(totals, {"arena_bytes": int, "flash_bytes": int})
        stored = _expect(entry["stored"], _STORED_KEYS)
        if not {stored["weights"], stored["activations"]} <= {"", *BITS}:
            raise ValueError("a stored type is unknown")
    blocks = [BlockRecord(*map(_expect(block, _BLOCK_KEYS).get, _BLOCK_KEYS)) for block in entry["blocks"]]  # type: ignore[arg-type]
    if not all(type(size) is int and size > 0 for size in totals["receptive_field"] or ()):
        raise ValueError("'receptive_field' is not a list of sizes")
    for key in ("params", "macs"):  # as after a bad merge
        if totals[key] != sum(getattr(block, key) for block in blocks):
            raise ValueError(f"the blocks' {key} do not add up to their total")
    return Snapshot(
        entry["rules"], entry["settings"], entry["stored"], totals, blocks, bool(entry.get("may_be_anothers"))
    )
