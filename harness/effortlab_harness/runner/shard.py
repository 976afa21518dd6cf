"""A shard wants the whole job and buys one part of it, so merged shards are the unsharded run."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.listing import MEMORY_MB, Listing
from effortlab_harness.store.database import file_literal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect

MOST_SHARDS = 100_000
_LIMITS = ("requests_per_minute", "tokens_per_minute", "batch_queued_tokens")

M = TypeVar("M", bound=Manifest)


def shard_of(count: int) -> str:
    """SQL for a listed request's shard. It keeps a task's arms together, and equal prompts too."""
    return f"(('0x' || md5(prompt_hash)[:12])::BIGINT + generation) % {count:d}"


def with_share(manifest: M, share: float, budget_usd: float | None) -> M:
    """The manifest with that cap, and that share of each stated limit."""
    models = [
        model.model_copy(
            update={
                key: type(limit)(limit * share) or 1
                for key in _LIMITS
                if (limit := getattr(model, key))
            }
        )
        for model in manifest.models
    ]
    return manifest.model_copy(update={"models": tuple(models), "budget_usd": budget_usd})


def require_divisible(manifest: Manifest, job: Job, option: str) -> None:
    """Refuse to split a job whose steps depend on earlier answers."""
    if job.has_rounds:
        raise InputError(
            f"{manifest.source}: a race, a cascade, a judge or a forward study takes each step "
            f"from all the answers so far, so it cannot be split. Leave out {option}."
        )


@dataclass(frozen=True, slots=True)
class _Part(Listing):
    condition: str

    @property
    def table(self) -> str:
        return f"(FROM {self._whole.table} WHERE {self.condition})"

    def in_sample(self, size: int) -> str:
        return self._whole.in_sample(size)

    @property
    def _whole(self) -> Listing:
        return Listing(self.path, self.digest, self.inputs)


@dataclass(frozen=True, slots=True)
class Shard:
    """Part `index` of a job that is split into `count`."""

    index: int
    count: int
    home: Path | None = None
    """The store that the shards will be merged into. What it has paid for is not bought again."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not found or not int(found[1]) < int(found[2]) <= MOST_SHARDS:
            raise InputError(
                f"--shard {text}: write it as I/N, where I counts from 0 to N - 1, such as 0/4. "
                f"N may be up to {MOST_SHARDS:,}."
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def is_sibling(self, part: str | None) -> bool:
        """Whether `part`, written I/N, is another part of the same split."""
        return part is not None and part != str(self) and part.endswith(f"/{self.count}")

    def beside(self, home: Path) -> tuple[Self, Path]:
        """Give this shard a store of its own beside `home`, and return both."""
        name, dot, rest = home.name.partition(".")
        for path, count in _stores_beside(home).items():
            if count != self.count:
                raise InputError(
                    f"{path} is one of {count} shards, not {self.count}, so its answers would "
                    "be bought again. Merge those stores and move them away, or keep their number."
                )
        own = home.with_name(f"{name}.shard-{self.index}-of-{self.count}{dot}{rest}")
        return replace(self, home=home), own

    def part_of(self, listing: Listing, paid: Path | None = None) -> Listing:
        """This shard's requests, less those whose keys are in the Parquet file `paid`."""
        condition = f"{shard_of(self.count)} = {self.index:d}"
        if paid:
            keys = f"read_parquet({file_literal(paid)}, hive_partitioning = false)"
            condition += f" AND key NOT IN (FROM {keys})"
        return _Part(listing.path, listing.digest, listing.inputs, condition)

    def share_of(self, manifest: M, spent_usd: float = 0.0, siblings_usd: float = 0.0) -> M:
        """The manifest with this shard's share of the limits, and of what is left of the cap.

        Other shards may have been given more than their share, if the cap was higher then.
        """
        cap = manifest.budget_usd
        if cap is not None:
            cap = max(min((cap - spent_usd) / self.count, cap - spent_usd - siblings_usd), 0.0)
        return with_share(manifest, 1 / self.count, cap)


def _stores_beside(home: Path) -> dict[Path, int]:
    """Each shard's store, and how many shards it is one of."""
    name, dot, rest = home.name.partition(".")
    pattern = re.compile(rf"{re.escape(name)}\.shard-\d+-of-(\d+){re.escape(dot + rest)}")
    names = (path.name.removesuffix(".journal") for path in sorted(home.parent.glob("*.shard-*")))
    return {home.with_name(m[0]): int(m[1]) for m in map(pattern.fullmatch, names) if m}


def home_of(store: Path) -> Path | None:
    """The store beside a shard's own, whose answers the shard did not buy again."""
    home = store.with_name(re.sub(r"\.shard-\d+-of-\d+", "", store.name, count=1))
    return home if home != store and Layout(home).exists() else None


def require_merged(home: Path) -> None:
    """Refuse a whole run beside a shard's store that its home has not heard of and lacks.

    Such a store was made on another machine, or before shards were written down at home.
    """
    paid = "SELECT attempt AS id FROM log_attempts UNION ALL SELECT batch FROM log_batches"
    started = "SELECT handoff AS id FROM log_handoffs"
    for store in _stores_beside(home):
        with connect(store, lean=True, memory_mb=MEMORY_MB) as con:
            ids = started if con.execute(started).fetchall() else paid
            theirs = con.sql(ids).to_arrow_table()
        with connect(home, lean=True, memory_mb=MEMORY_MB) as con:
            con.register("theirs", theirs)
            missing = con.execute(f"FROM theirs ANTI JOIN ({ids}) USING (id) LIMIT 1").fetchone()
        if missing:
            raise InputError(
                f"{store} is a shard whose answers {home} lacks, so this run would buy them again. "
                f"When the shards have ended, merge each: effortlab merge {store} --store {home}"
            )
