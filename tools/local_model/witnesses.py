"""Install the outside programs that the slow tests check effortlab against. What is there is kept.

Usage: python tools/local_model/witnesses.py

Needs micromamba, npm and uv. Each program gets a folder beside that of the local model.
"""

from install import FOLDER, call

PROGRAMS = FOLDER.parent


def main() -> None:
    ollama, litellm, steady, duckdb = (
        PROGRAMS / name for name in ("ollama", "litellm", "steady", "duckdb-1")
    )
    if not (ollama / "bin/ollama").exists():
        call("micromamba", "create", "-y", "-q", "-p", ollama, "-c", "conda-forge", "ollama=*=cpu*")
    if not (litellm / "bin/litellm").exists():
        call("uv", "venv", "-q", "--clear", "--no-project", litellm)
        call("uv", "pip", "install", "-q", "--python", litellm, "litellm[proxy]>=1.108")
    if not (steady / "node_modules/.bin/steady").exists():
        call("npm", "install", "--silent", "--prefix", steady, "@stdy/cli@0.22")
    if not (duckdb / "duckdb").exists():
        call("uv", "pip", "install", "-q", "--no-deps", "--target", duckdb, "duckdb<2")
    print(f"Ollama, LiteLLM, Steady and the previous DuckDB are in {PROGRAMS}")


if __name__ == "__main__":
    main()
