"""Run a cascade from SmolLM2-135M to SmolLM2-360M on llama-server, and check its promise.

Usage: uv run python tools/local_model/cascade.py [ROWS]

The reviews are generated and the prices made up. Afterwards the larger model answers every row, so
that the agreement is counted and not estimated.
"""

import itertools
import random
import sys
import tempfile
from pathlib import Path

import pandas as pd
from install import install_model
from serve import serving

import effortlab

AGREEMENT = 0.9
PRICES = {"135M": 0.135, "360M": 0.36}
THINGS = (
    "film book hotel phone meal song game coat trip class sofa bike show shop camera app tea car"
)
VERDICTS = """great awful fine boring lovely broken perfect overpriced okay terrible wonderful dull
useless superb slow noisy charming cheap strange brilliant dirty fun average disappointing"""
DEGREES = ["", "very ", "not ", "quite "]
EXAMPLES = [("The cake was delicious.", "good"), ("The bus was late.", "bad")] * 2


def main() -> None:
    reviews = list(itertools.product(THINGS.split(), DEGREES, VERDICTS.split()))
    chosen = random.Random(1).sample(reviews, int(sys.argv[1]) if sys.argv[1:] else 320)
    rows = pd.DataFrame({"review": [f"The {a} was {b}{c}." for a, b, c in chosen]})
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(install_model("135M")) as small,
        serving(install_model("360M")) as large,
    ):
        models = [
            {
                "name": size,
                "provider": "llama.cpp",
                "model": f"smollm2-{size}",
                "base_url": url,
                "price": {"input": price, "output": price},
                "fields": {
                    "logprobs": True,
                    "temperature": 0,
                    "chat_template_kwargs": {"enable_thinking": False},
                    "grammar": 'root ::= "good" | "bad"',
                },
                "max_output_tokens": 5,
                "concurrency": 1,
            }
            for (size, price), url in zip(PRICES.items(), (small, large), strict=True)
        ]
        store = Path(folder, "cache.duckdb")
        asked = {
            "system": "Say whether each review is good or bad.",
            "template": "{{ review }}",
            "examples": pd.DataFrame(EXAMPLES, columns=["review", "answer"]),
        }
        routed = effortlab.run_prompts(
            rows, models, store, name="cascade", cascade={"agreement": AGREEMENT}, **asked
        )
        alone = effortlab.run_prompts(rows, models[1], store, name="alone", **asked)
        with effortlab.connect(store) as con:
            usd = dict(con.execute("SELECT run, sum(cost_usd) FROM usage GROUP BY run").fetchall())
    agreement = (routed["text"] == alone["text"]).mean()
    print(pd.crosstab(routed["answered_by"], routed["text"]))
    print(f"{agreement:.1%} agree, where {AGREEMENT:.0%} was promised.")
    print(f"The cascade cost {usd['cascade'] / usd['alone']:.0%} of the larger model alone.")
    sys.exit(int(agreement < AGREEMENT))


if __name__ == "__main__":
    main()
