"""What every table of a manifest has in common."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _beside_manifest(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        # In "double quotes", TOML reads the \n of data\news.csv as a line break.
        raise ValueError("has a control character. Put a Windows path in 'single quotes'")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Location = Annotated[Path, AfterValidator(_beside_manifest)]
"""A file, folder or glob, relative to the manifest. Moving it amends no protocol."""
