import time

from stream_hucb.cli.options import ConfigFile


def run(config: ConfigFile = None) -> None:
    """Run a Kafka worker: answer requests, and learn from impressions and clicks.

    It creates the topics that it needs. Start more with the same settings to share the work.
    """
    launched_at = time.time_ns() // 1_000_000

    from stream_hucb.config import load_config
    from stream_hucb.kafka.worker.lifecycle import Worker
    from stream_hucb.kafka.worker.metrics import Metrics
    from stream_hucb.kafka.worker.monitor import serve_monitor
    from stream_hucb.serving.logs import configure_logs

    settings, metrics = load_config(config), Metrics()
    configure_logs(settings.worker.log_format)
    serve_monitor(settings.worker, metrics)
    Worker(settings, metrics, launched_at).run()
