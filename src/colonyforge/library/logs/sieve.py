"""Which lines are worth remembering."""

import polars as pl

from colonyforge.library.logs import fields

_MAX_SUSPECTS = 50_000
_TROUBLE = 5  # lines, before an address is a suspect
_OTHERS = 3  # lines kept of each pattern, for each suspect and block

_kind, _address = pl.col("kind"), pl.col("address")


class Sieve:
    """Keeps events, lines of rare patterns, and whatever else a suspect address does."""

    def __init__(self) -> None:
        self._trouble = pl.DataFrame(schema={"address": pl.String, "trouble": pl.Int64})

    def notable(self, lines: pl.DataFrame, rare_patterns: set[int]) -> pl.DataFrame:
        rare = pl.col("pattern").is_in(rare_patterns)
        events = lines.filter(_kind.is_not_null() | rare).with_columns(fields.address())
        # Lines that a rule has dismissed have a cue and no kind.
        ordinary = lines.filter(pl.col("cue").is_null() & ~rare).with_columns(
            fields.first_address()
        )
        # Everyone meets a missing page. It is probing only where an address meets little else.
        served = ordinary["address"].value_counts(name="served")
        events = events.join(served, on="address", how="left")
        stray = pl.col("served").fill_null(0) > (_kind == "miss").sum().over("address")
        idle = (_kind == "miss") & (stray | (_address == ""))
        kept = pl.when(~idle).then(_kind).fill_null(pl.when(rare).then(pl.lit("rare")))
        events = events.with_columns(kind=kept).drop_nulls("kind").drop("served")
        others = (
            ordinary.join(self._suspects(events), on="address", how="semi")
            .group_by("address", "pattern")
            .tail(_OTHERS)
            .with_columns(kind=pl.lit("other"))
        )
        kept_lines = pl.concat([events, others.select(events.columns)]).sort("number")
        return kept_lines.with_columns(pl.col("cue").fill_null(""))

    def _suspects(self, events: pl.DataFrame) -> pl.DataFrame:
        """Addresses that fail or probe far more often than they log in."""
        hostile = _kind.is_in(["failure", "probe", "miss", "exploit"]).cast(pl.Int64)
        change = events.select("address", trouble=hostile - 4 * (_kind == "login").cast(pl.Int64))
        self._trouble = (
            pl.concat([self._trouble, change])
            .group_by("address")
            .sum()
            .filter(pl.col("trouble") > 0)
            .top_k(_MAX_SUSPECTS, by=["trouble", "address"])
        )
        return self._trouble.filter(pl.col("trouble") >= _TROUBLE)
