"""`audit`: make the retained decisions again."""

import typer

from stream_hucb.cli.deployment import DataFolder, retained_past
from stream_hucb.cli.options import ConfigFile

_MOST_LISTED = 20


def audit(config_file: ConfigFile = None, data: DataFolder = None) -> None:
    """Make a deployment's retained decisions again, and report any that differ."""
    from stream_hucb.journal.audit import Audit

    with retained_past(config_file, data, since_upgrade=True) as history:
        review = Audit(history.processor, history.entries)
        for number, (decided, fields) in enumerate(review.differences()):
            if number < _MOST_LISTED:
                changes = "; ".join(f"{name} {then!r}, now {now!r}" for name, (then, now) in fields.items())
                print(f"request {decided.request_id!r} at model_version {decided.model_version}: {changes}")
    same, different, before = (review.counts[name] for name in ("same", "different", "before"))
    print(f"{same + different:,} decisions made again: {different:,} differ.")
    if before:
        print(f"{before:,} more were made before the oldest kept snapshot, and cannot be checked.")
    if different:
        print(
            "A decision repeats only with the same release, the same type of CPU, and the same settings, "
            "including those that may change freely, such as policy.exploration."
        )
        raise typer.Exit(1)
