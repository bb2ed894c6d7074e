"""Offline evaluation and simulation, all through the Processor that serves."""
