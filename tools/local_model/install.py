"""Install llama.cpp and a small real model into a cache folder. What is there already is kept.

Usage: python tools/local_model/install.py

Needs micromamba and uv. EFFORTLAB_LLAMA_DIR names the folder; by default it is effortlab/llama
under the user's cache folder.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SIZE = "135M"

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("EFFORTLAB_LLAMA_DIR") or _CACHE / "effortlab" / "llama")
SERVER = FOLDER / ("Library/bin/llama-server.exe" if os.name == "nt" else "bin/llama-server")


def model_file(size: str) -> Path:
    return FOLDER / f"smollm2-{size.lower()}-instruct.gguf"


def call(program: str, *arguments: str | Path) -> None:
    found = shutil.which(program)
    if found is None:
        sys.exit(f"{program} is not on the PATH. Install it, then run this again.")
    if code := subprocess.run([found, *arguments], check=False).returncode:
        sys.exit(f"{program} failed with exit code {code}.")


def install_model(size: str) -> Path:
    """Fetch and convert SmolLM2 in this size, unless it is there."""
    if not (model := model_file(size)).exists():
        # Renamed once whole, so that an interrupted conversion is not taken for the model.
        partial, repository = (
            model.with_suffix(".partial"),
            f"HuggingFaceTB/SmolLM2-{size}-Instruct",
        )
        call("uv", "run", "--script", Path(__file__).with_name("to_gguf.py"), repository, partial)
        partial.replace(model)
    return model


def main() -> None:
    if not SERVER.exists():
        call("micromamba", "create", "-y", "-p", FOLDER, "-c", "conda-forge", "llama.cpp=*=cpu*")
    print(f"llama-server and {install_model(SIZE).name} are in {FOLDER}")


if __name__ == "__main__":
    main()
