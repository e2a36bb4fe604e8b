from hypothesis import settings

import cgda  # noqa: F401  (turns telemetry off before any library loads)

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
