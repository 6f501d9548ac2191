from edge_heron.device.telemetry import disable_telemetry
from edge_heron.device.threads import limit_spinning

# The only things that importing edge-heron changes. Anywhere later, a library might already be loaded.
disable_telemetry()
limit_spinning()
