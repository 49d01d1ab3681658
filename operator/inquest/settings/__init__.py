"""Settings, from a file or the environment."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from inquest.settings.controller import ControllerSettings
from inquest.settings.model import ModelSettings
from inquest.settings.proof import ProofSettings
from inquest.settings.sources import SourceSettings


class Settings(BaseSettings, SourceSettings, ControllerSettings):
    model_config = SettingsConfigDict(env_prefix="INQUEST_", env_nested_delimiter="__")

    model: ModelSettings = Field(default_factory=ModelSettings)
    proof: ProofSettings = Field(default_factory=ProofSettings)
    runbooks: list[Path] = Field([])
    """Folders with your own runbooks."""


def load(file: Path | None = None) -> Settings:
    return Settings()
