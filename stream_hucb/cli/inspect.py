"""Shows what a snapshot holds."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_hucb.cli.options import ConfigFile
from stream_hucb.errors import UserError

if TYPE_CHECKING:
    from stream_hucb.processor import Processor

_LATEST_ITEMS = 20


def inspect(
    snapshot: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    user: Annotated[
        str | None, typer.Option(help="Show this user's weights, history and neighbours.")
    ] = None,
    item: Annotated[str | None, typer.Option(help="Show this item's neighbours and properties.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: ConfigFile = None,
) -> None:
    """Show a snapshot: its sizes, which meta-paths matter, one user's weights, an item's neighbours."""
    from stream_hucb import Processor, load_config
    from stream_hucb.evaluation.report import Table, print_blocks

    processor = Processor.load(snapshot, load_config(config) if config else None)
    facts = _overview(processor, snapshot.stat().st_size)
    if user is not None:
        latest = dict.fromkeys(act.item_id for act in processor.history(user))
        facts["user"] = {
            "neighbours": _neighbours(processor, "user", user),
            "path_weights": processor.path_weights(user),
            "latest_items": list(latest)[:_LATEST_ITEMS],
        }
    if item is not None:
        facts["item"] = {
            "neighbours": _neighbours(processor, "item", item),
            "properties": processor.graph.properties("item", item),
        }
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        print_blocks(Table([title, ""], rows) for title, rows in _tables(facts))


def _tables(facts: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in facts.items():
        rows = list(enumerate(value, 1) if isinstance(value, list) else value.items())
        if rows and isinstance(rows[0][1], dict):
            yield from _tables(value, f"{above}{name}: ")
        elif rows:
            yield f"{above}{name}", rows


def _overview(processor: Processor, size: int) -> dict[str, dict[Any, Any]]:
    graph = processor.graph
    return {
        "snapshot": {
            "policy": processor.config.policy.kind,
            "bytes": size,
            "model_version": processor.position,
            "open_windows": processor.open_windows,
        },
        "counts": dict(processor.counts),
        "nodes": {node_type: nodes.count for node_type, nodes in graph.nodes.items()},
        "edges": {
            "-".join(pair): graph.edges.count(relation)
            for pair, relation in graph.edges.relations.items()
            if pair[0] <= pair[1]
        }
        | {"item-user": processor.activity.pairs()},
        "unused_edges": dict(processor.unused_edges),
        "path_weights": processor.path_weights(),
    }


def _neighbours(processor: Processor, node_type: str, name: str) -> dict[str, dict[str, float]]:
    if processor.graph.nodes[node_type].find(name) < 0:
        raise UserError(f"the snapshot has no {node_type} {name!r}")
    return processor.graph.neighbours(node_type, name)
