"""Pinned, encrypted and auditable toxicity benchmarks."""

from curate.core import telemetry

telemetry.switch_off()
