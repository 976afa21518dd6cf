"""The files that `effortlab init` writes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from effortlab_harness import MANIFESTS, PROMPTS
from effortlab_harness.errors import InputError

_GENERATED = ("prices", "news", "companies", "estimates")
_TICKETS = {"generated-tickets.csv": 1000, "generated-inbox.csv": 5000}
_KEYS = """\
# Copy this file to .env and fill in the keys that you use. The environment's own values win.
OPENAI_API_KEY=
GEMINI_API_KEY=
ANTHROPIC_API_KEY=
DEEPSEEK_API_KEY=
OPENROUTER_API_KEY=
"""


def write_workspace(folder: Path, store: Path) -> Iterator[tuple[Path, bool]]:
    """Write each example file that does not exist. Yields its path, and whether it was written."""
    for name, content in _contents(store).items():
        path = folder / name
        if path.exists() or path.is_symlink():
            yield path, False
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content())
        except OSError as error:
            raise InputError(
                f"{path}: cannot be written ({error.strerror}). Name another folder."
            ) from None
        yield path, True


def _contents(store: Path) -> dict[Path, Callable[[], bytes]]:
    shipped = {
        path.relative_to(root.parent): path.read_bytes
        for root in (MANIFESTS, PROMPTS)
        for path in sorted(root.rglob("[!.]*"))
        if path.is_file()
    }
    return shipped | {
        **{Path(f"manifests/data/generated-{n}.csv"): partial(_generated, n) for n in _GENERATED},
        **{Path("manifests/data", name): partial(tickets_file, name) for name in _TICKETS},
        Path(".env.example"): _KEYS.encode,
        Path(".gitignore"): f".env\n{store.stem}*{store.suffix}*\n".encode,
    }


def _generated(name: str) -> bytes:
    from effortlab_harness.simulator import generate_market

    market = generate_market(names=30)
    table = market.estimates() if name == "estimates" else getattr(market, name)
    return str(table.to_csv(index=False, float_format="%.4f")).encode()


def tickets_file(name: str, seed: int = 1) -> bytes:
    """Generate one of the tables of support tickets that the example manifests read."""
    from effortlab_harness.simulator import generate_tickets

    return generate_tickets(_TICKETS[name], seed).encode()
