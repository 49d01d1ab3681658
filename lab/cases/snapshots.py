"""Saves each case as a small recording: two snapshots of its namespace, and its logs."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from inquest.evidence.recording import Recorder
from inquest.evidence.tables import Window
from inquest.resource.spec import Spec
from inquest.settings import Settings
from inquest.sources.live import Backends
from lab.cases.case import Case

LOOK_BACK = 1800.0
SECOND_READ = 16.0


def save(cases: Sequence[Case], folder: Path, age: int) -> None:
    backends, started = Backends(Settings()), []
    for case in cases:
        recorder, now = Recorder(backends.source(case.name)), time.time()
        recorder.state()
        recorder.read(Window(now - LOOK_BACK, now))
        started.append((case, recorder, now, time.time()))
    for case, recorder, asked, read in started:
        time.sleep(max(read + SECOND_READ - time.time(), 0))
        recorder.read(Window(asked, recorder.now()))
        recorder.state(not_before=read)
        shutil.rmtree(target := folder / f"{case.name}.{age}", ignore_errors=True)
        recorder.recording(Spec(service=case.service, symptom=case.symptom), None).save(target)
    backends.close()
