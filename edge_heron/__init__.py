from edge_heron.device.telemetry import disable_telemetry

# The one thing that importing edge-heron changes. Anywhere later, a library might already be loaded.
disable_telemetry()
