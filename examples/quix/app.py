"""The Processor as one step of a Quix Streams pipeline: events in on one topic, outputs out on another.

The model lives in this process, so run one instance, on a topic with one partition. It is saved at a clean
stop; after a crash, what was learned since the last start is lost. `stream-hucb run` has neither limit.
"""

import argparse
from pathlib import Path

from quixstreams import Application

from stream_hucb import Processor, load_config
from stream_hucb.events import Tick, parse_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", "-c")
    parser.add_argument("--snapshot", type=Path, default=Path("quix.snapshot"))
    parser.add_argument("--idle", type=float, default=0, help="stop after this many seconds without input")
    options = parser.parse_args()
    config = load_config(options.config)
    processor = Processor.load(options.snapshot, config) if options.snapshot.exists() else Processor(config)
    processor.warm_up()

    def step(value: bytes | None, _key: object, timestamp: int, _headers: object) -> list[dict]:
        # Only ticks close windows. Records' times will do if the topic's timestamp type is LogAppendTime.
        outputs = processor.process([Tick(timestamp=timestamp), parse_json(value or b"")])
        return [output.model_dump() for output in outputs]

    prefix = config.kafka.prefix
    app = Application(
        broker_address=",".join(config.kafka.servers),
        consumer_group=f"{prefix}.quix",
        auto_offset_reset="earliest",
    )
    events = app.dataframe(app.topic(f"{prefix}.events", value_deserializer="bytes"))
    events.apply(step, expand=True, metadata=True).to_topic(app.topic(f"{prefix}.outputs"))
    app.run(timeout=options.idle, collect=False)
    processor.save(options.snapshot)


if __name__ == "__main__":
    main()
