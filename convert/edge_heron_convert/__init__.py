import edge_heron  # noqa: F401 (switches telemetry off before any module here imports a library)
