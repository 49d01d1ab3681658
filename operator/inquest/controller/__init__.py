"""The operator: a thin shell that stores alerts as Investigations, runs the agent on them and announces verdicts."""

import os

# Arrow's own allocator keeps a heap for each thread that has used it, some 45 MiB that `memory` cannot give back.
# Arrow reads this when it is first imported.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
