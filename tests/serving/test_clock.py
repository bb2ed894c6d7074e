"""The clock of `serve`, on made-up time."""

import pytest

from stream_hucb.feedback.clock import Clock as StateClock
from stream_hucb.local import clock as module
from stream_hucb.local.clock import Clock

START, WINDOW_MS, DAY_MS = 1_800_000_000_000, 600_000, 86_400_000


class Machine:
    def __init__(self):
        self.steady, self.wall_ahead, self.state, self.open_windows = 0.0, START, StateClock(), 0

    def monotonic_ns(self):
        return int(self.steady * 1e6)

    def time_ns(self):
        return int(self.steady * 1e6) + self.wall_ahead * 10**6

    def run(self, clock, ms, cost_of=lambda since, to: 0):
        """The cost of each step, which is given the span of time whose windows it closes."""
        costs, end = [], self.steady + ms
        while self.steady < end:
            before = self.state.clicks_complete
            for entry in clock.step():
                self.state.progress(entry)
            costs.append(cost_of(before, self.state.clicks_complete) if before > 0 else 0)
            self.steady += costs[-1] * 1000
            self.steady += clock.rest(costs[-1], self.open_windows) * 1000
        return costs


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(module, "time", machine := Machine())
    return machine


def test_an_idle_clock_steps_once_a_second_and_a_busy_one_in_small_slices(machine):
    clock = Clock(-1, 600)
    assert len(machine.run(clock, 100_000)) < 115
    machine.open_windows = 200_000
    machine.run(clock, 2000)
    assert max(machine.run(clock, 10_000, lambda since, to: (to - since) / 1000 * 0.2)) < 0.003
    assert clock.now() - machine.state.clicks_complete < 100


def test_the_clock_keeps_up_though_every_step_is_costly(machine):
    clock = Clock(-1, 600)
    machine.run(clock, 100_000, lambda since, to: 0.004)
    assert clock.now() - machine.state.clicks_complete < 5000


def test_after_an_outage_windows_wait_one_window_and_then_close_in_slices(machine):
    machine.run(Clock(-1, 600), 5000)
    stopped = machine.state.now
    machine.steady += DAY_MS
    clock = Clock(stopped, 600)
    machine.run(clock, WINDOW_MS - 2000)
    assert machine.state.clicks_complete == stopped
    assert clock.now() - machine.state.now <= 1000

    def five_seconds_of_work_were_left(since, to):
        return 5 * max(0, min(to, stopped + WINDOW_MS) - since) / WINDOW_MS

    assert max(machine.run(clock, 30_000, five_seconds_of_work_were_left)) < 0.02
    assert clock.now() - machine.state.clicks_complete <= 1000


def test_a_machine_whose_clock_jumps_closes_no_window_early_and_stops_none(machine):
    clock = Clock(-1, 600)
    machine.run(clock, 5000)
    before = machine.state.clicks_complete
    machine.wall_ahead += DAY_MS
    machine.run(clock, WINDOW_MS - 2000)
    assert machine.state.clicks_complete == before

    machine.run(clock, 5000)
    before = machine.state.clicks_complete
    machine.wall_ahead -= DAY_MS
    machine.run(clock, 60_000)
    assert machine.state.clicks_complete - before == pytest.approx(60_000, abs=1000)
