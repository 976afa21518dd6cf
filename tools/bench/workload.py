"""The job that every tool is given: 10 KB prompts about 25 assets, and 2.5 KB JSON replies."""

import json
import random
import time
from pathlib import Path

import orjson

PROMPT_CHARACTERS = 10_000
ASSETS = 25

_UNIT = {"type": "number", "minimum": 0, "maximum": 1}
_ITEM = {
    "asset": {"type": "string"},
    "score": {"type": "number", "minimum": -1, "maximum": 1},
    "confidence": _UNIT,
    "materiality": _UNIT,
    "uncertainty": _UNIT,
    "abstain": {"type": "boolean"},
}


def _strict(properties: dict) -> dict:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SCHEMA = _strict({"items": {"type": "array", "items": _strict(_ITEM)}})

_INSTRUCTION = (
    "Each row below is one asset: an identifier, then its features, ranked from -1 to 1 among its "
    "peers. Score each asset's return over the next five days, and reply in JSON.\n"
)


def write_prompts(path: Path, count: int) -> Path:
    """Distinct prompts, of digits too random for a store to compress them unfairly well."""
    rng = random.Random(0)
    # 20 MB of rows, far more than a compressor looks back over.
    rows = [
        f"A{rng.randrange(10**10):010d},"
        + ",".join(f"{rng.uniform(-1, 1):.2f}" for _ in range(72))
        + "\n"
        for _ in range(50_000)
    ]
    with path.open("wb") as file:
        for number in range(count):
            text = f"Task {number}. {_INSTRUCTION}" + "".join(rng.choices(rows, k=ASSETS))
            line = {"id": f"q{number}", "prompt": text[:PROMPT_CHARACTERS]}
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
    return _finished(path)


def write_rows(path: Path, count: int) -> Path:
    """Short prompts, each with a few other columns."""
    rng = random.Random(0)
    with path.open("wb") as file:
        for number in range(count):
            words = " ".join(f"{rng.getrandbits(24):x}" for _ in range(25))
            row = {"id": f"q{number}", "prompt": f"Task {number}. {words}"}
            row |= {"language": rng.choice(("en", "fr", "de")), "stars": rng.randint(1, 5)}
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    return _finished(path)


def _finished(path: Path) -> Path:
    path.with_name("schema.json").write_text(json.dumps(SCHEMA), encoding="utf-8")
    time.sleep(2)  # A file that was saved an instant ago is not trusted to stay as it is.
    return path


def answer(rng: random.Random) -> str:
    items = [
        {
            "asset": f"A{rng.randrange(10**10):010d}",
            "score": round(rng.uniform(-1, 1), 2),
            **{
                name: round(rng.random(), 2)
                for name in ("confidence", "materiality", "uncertainty")
            },
            "abstain": False,
        }
        for _ in range(ASSETS)
    ]
    return orjson.dumps({"items": items}).decode()


def write_manifest(
    folder: Path,
    prompts: Path,
    url: str,
    concurrency: int = 64,
    *,
    stream: bool = False,
    efforts: tuple[str, ...] = ("low",),
) -> Path:
    """A price and a cap are set, so that costing and reserving are on the hot path too."""
    path = folder / "bench.toml"
    path.write_text(
        f"""name = "bench"
budget_usd = 1000000
[[models]]
name = "mock"
provider = "compatible"
model = "mock"
base_url = "{url}"
efforts = {json.dumps(efforts)}
concurrency = {concurrency}
stream = {json.dumps(stream)}
price = {{ input = 0.2, output = 1.2 }}
[prompts]
file = {json.dumps(str(prompts))}
schema = {json.dumps(str(prompts.with_name("schema.json")))}
""",
        encoding="utf-8",
    )
    return path
