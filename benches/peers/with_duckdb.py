"""One query on DuckDB, from `in` to `out`: with_duckdb.py QUERY [MEMORY]."""

import os
import sys
from pathlib import Path

import duckdb

SOURCE = "in/*" if os.path.isdir("in") else "in"
AS_TSV = "FORMAT csv, HEADER false, DELIMITER '\t', QUOTE ''"


def table(path: str = SOURCE, separator: str = "\t", **columns: str) -> str:
    """A file of unquoted fields."""
    plain = "auto_detect=false, header=false, quote='', escape=''"
    return f"read_csv('{path}', {plain}, delim='{separator}', columns={columns})"


LINES = table(separator="\x01", line="STRING")
WEATHER = table(station="STRING", day="STRING", tenths="INT")
CLICKS = table(visitor="STRING", at_second="BIGINT", page="STRING")
VISITORS = table("visitors", visitor="STRING", country="STRING")
SESSIONS = f"""SELECT visitor, 1 + sum(CASE WHEN gap > 1800 THEN 1 ELSE 0 END) FROM (
    SELECT visitor, at_second - lag(at_second) OVER (PARTITION BY visitor ORDER BY at_second) AS gap
    FROM {CLICKS}) GROUP BY visitor"""
QUERIES = {
    "wordcount": f"SELECT word, count(*) FROM (SELECT unnest(split(line, ' ')) AS word FROM {LINES}) GROUP BY word",
    "max-temperature": f"SELECT station, max(tenths) FROM {WEATHER} GROUP BY station",
    "sessions": SESSIONS,
    "sessions-sorted": f"{SESSIONS} ORDER BY visitor",
    "sort": f"FROM {LINES} ORDER BY line",
    "sort-numeric": f"FROM {WEATHER} ORDER BY tenths",
    "sort-fields": f"FROM {CLICKS} ORDER BY visitor, at_second DESC",
    "sort-csv": "FROM read_csv('in', header=true, delim=',', all_varchar=true) ORDER BY visitor",
    "sort-jsonl": f"FROM {LINES} ORDER BY line ->> 'visitor'",
    "views-csv": "SELECT page, count(*) FROM read_csv('in', header=true, delim=',', all_varchar=true) GROUP BY page",
    "views-jsonl": "SELECT page, count(*) FROM read_ndjson('in', columns={page: 'STRING'}) GROUP BY page",
    "join": f"FROM {VISITORS} v JOIN {CLICKS} c USING (visitor)",
    "pagerank": "SELECT page, rank FROM ranks ORDER BY rank DESC",
    "sort-1000-parts": f"SELECT line, hash(line) % 1000 AS part FROM {LINES} ORDER BY part, line",
}
FORMATS = {"sort-csv": "FORMAT csv, HEADER false"}
FIRST_RANKS = f"""
    CREATE TABLE links AS FROM {table(source="BIGINT", target="BIGINT")};
    CREATE TABLE ranks AS SELECT page, sum(outgoing) AS degree, 1::DOUBLE AS rank FROM (
        SELECT source AS page, 1 AS outgoing FROM links UNION ALL SELECT target, 0 FROM links) GROUP BY page;"""
NEXT_RANKS = """
    CREATE OR REPLACE TABLE ranks AS SELECT page, degree, 0.15 + 0.85 * (coalesce(received, 0) + spread) AS rank
    FROM ranks LEFT JOIN (
        SELECT target AS page, sum(rank / degree) AS received FROM links JOIN ranks ON source = page GROUP BY target
    ) USING (page), (SELECT coalesce(sum(rank) FILTER (degree = 0), 0) / count(*) AS spread FROM ranks);"""


def main(query: str, memory: str | None = None) -> None:
    """Runs the query."""
    database = duckdb.connect(config={"temp_directory": "tmp"})
    if memory:
        database.execute(f"SET memory_limit = '{memory}'")
    os.mkdir("out")
    if query == "pagerank":
        database.execute(FIRST_RANKS + NEXT_RANKS * 10)
    if query.endswith("-parts"):
        database.execute(f"COPY ({QUERIES[query]}) TO 'parts' ({AS_TSV}, PARTITION_BY part)")
        for number, part in enumerate(Path("parts").glob("*/*")):
            part.rename(f"out/part-{number:05}")
    else:
        database.execute(f"COPY ({QUERIES[query]}) TO 'out/part-00000' ({FORMATS.get(query, AS_TSV)})")


if __name__ == "__main__":
    main(*sys.argv[1:])
