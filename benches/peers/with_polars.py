"""One query on Polars, from `in` to `out`: with_polars.py QUERY."""

import os
import sys
from collections.abc import Callable

import polars as pl

SOURCE = "in/*" if os.path.isdir("in") else "in"


def table(path: str = SOURCE, separator: str = "\t", **columns: type[pl.DataType]) -> pl.LazyFrame:
    """A file of unquoted fields."""
    return pl.scan_csv(path, has_header=False, separator=separator, quote_char=None, schema=columns)


def lines() -> pl.LazyFrame:
    """The input as one column."""
    return table(separator="\x01", line=pl.String)


def weather() -> pl.LazyFrame:
    """The input as readings."""
    return table(station=pl.String, day=pl.String, tenths=pl.Int32)


def clicks() -> pl.LazyFrame:
    """The input as clicks."""
    return table(visitor=pl.String, at_second=pl.Int64, page=pl.String)


def sessions() -> pl.LazyFrame:
    """Each visitor's number of sessions."""
    return clicks().group_by("visitor").agg((pl.col("at_second").sort().diff() > 1800).sum() + 1)


QUERIES: dict[str, Callable[[], pl.LazyFrame]] = {
    "wordcount": lambda: lines().select(pl.col("line").str.split(" ").explode()).group_by("line").len(),
    "max-temperature": lambda: weather().group_by("station").agg(pl.col("tenths").max()),
    "sessions": sessions,
    "sessions-sorted": lambda: sessions().sort("visitor"),
    "sort": lambda: lines().sort("line"),
    "sort-numeric": lambda: weather().sort("tenths"),
    "sort-fields": lambda: clicks().sort("visitor", "at_second", descending=[False, True]),
    "sort-csv": lambda: pl.scan_csv("in", infer_schema=False).sort("visitor"),
    "sort-jsonl": lambda: lines().sort(pl.col("line").str.json_path_match("$.visitor")),
    "views-csv": lambda: pl.scan_csv("in", infer_schema=False).group_by("page").len(),
    "views-jsonl": lambda: pl.scan_ndjson("in", schema={"page": pl.String}).group_by("page").len(),
    "join": lambda: table("visitors", visitor=pl.String, country=pl.String).join(clicks(), on="visitor"),
    "sort-1000-parts": lambda: lines().sort("line").with_columns(part=pl.col("line").hash() % 1000),
}


def write(rows: pl.LazyFrame, number: int = 0, csv: bool = False) -> None:
    """Writes one part."""
    path = f"out/part-{number:05}"
    rows.sink_csv(
        path, include_header=False, separator="," if csv else "\t", quote_style="necessary" if csv else "never"
    )


def main(query: str) -> None:
    """Runs the query."""
    os.mkdir("out")
    rows = QUERIES[query]()
    if query.endswith("-parts"):
        for number, part in enumerate(rows.collect().partition_by("part", include_key=False)):
            write(part.lazy(), number)
    else:
        write(rows, csv=query == "sort-csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
