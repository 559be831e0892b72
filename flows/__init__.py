"""Prefect flows and deployments."""

from ocsod.core.environment import turn_telemetry_off

# A work pool's worker imports a flow without passing through the command line.
turn_telemetry_off()
