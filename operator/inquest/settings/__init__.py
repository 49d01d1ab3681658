"""Settings: a YAML file, overridden by `INQUEST_*` variables. `Settings()` alone gives the defaults."""

import os
from pathlib import Path

from pydantic import Field

from inquest.settings.controller import ControllerSettings
from inquest.settings.loading import FILE_VARIABLE, read
from inquest.settings.model import ModelSettings
from inquest.settings.proof import ProofSettings
from inquest.settings.sources import SourceSettings


class Settings(ControllerSettings, SourceSettings):
    model: ModelSettings = Field(default_factory=ModelSettings)
    proof: ProofSettings = Field(default_factory=ProofSettings)
    runbooks: list[Path] = Field([])
    """Folders with your own runbooks."""


def load(file: Path | None = None) -> Settings:
    """The settings from the file (by default the one that INQUEST_CONFIG names) and the environment."""
    if file is None and os.environ.get(FILE_VARIABLE):
        file = Path(os.environ[FILE_VARIABLE])
    return read(Settings, file)
