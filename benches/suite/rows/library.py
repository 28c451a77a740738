"""The features of typed jobs, through the example programs."""

from ..model import SAME_LINES, AtMost, Input, Row
from .common import CLICKS, LONG_LINES, SMALL_FILES, TEXT, VISITORS, WEATHER, duckdb, engines, sized
from .submit import CSV, JSONL

LINKS = Input(
    "links",
    "awk -v seed=$SEED -v links=$((BYTES / 14)) 'BEGIN { srand(seed); for (i = 0; i < links; i++)"
    """ printf "%d\\t%d\\n", rand() * links / 10, rand() ^ 3 * links / 10 }' > made""",
)
# Sums of floats differ in their last digits with the order of their terms.
TOP_RANKS = """cat out/part-* | awk 'NR <= 3 {printf "%s %.5g ", $1, $2} END {print NR}'"""

BAD_READING = Input("bad-reading", """sed '$s/$/x/' source > made""", WEATHER)
BAD_CLICK = Input("bad-click", """sed '$s/\\t/\\tx/' source > made""", CLICKS)
SKIP_ONE = "--skip-bad-records 1"

ROWS = sized(
    0.1,
    Row(
        "library-total-order", {"in": CLICKS}, "sessions in out --total-order --reducers 8", engines("sessions-sorted")
    ),
    Row("library-1000-reducers", {"in": CLICKS}, "sessions in out --reducers 1000", engines("sessions"), SAME_LINES),
    Row("library-small-files", {"in": SMALL_FILES}, "wordcount in out", engines("wordcount"), SAME_LINES),
    Row("library-megabyte-records", {"in": LONG_LINES}, "wordcount in out", engines("wordcount"), SAME_LINES),
    Row("library-csv", {"in": CSV}, "page_views csv in out", engines("views-csv"), SAME_LINES),
    Row("library-jsonl", {"in": JSONL}, "page_views jsonl in out", engines("views-jsonl"), SAME_LINES),
    Row("library-join", {"in": CLICKS, "visitors": VISITORS}, "join visitors in out", engines("join"), SAME_LINES),
    Row("library-chain", {"in": LINKS}, "pagerank in out --rounds 10", duckdb("pagerank"), TOP_RANKS, share=0.5),
    Row(
        "library-blame",
        {"in": BAD_READING, "clean": WEATHER},
        f"max_temperature in out {SKIP_ONE}",
        {"without a crash": "max_temperature clean out"},
        "cut -f1 out/part-* | digest",
        AtMost(seconds=30),
    ),
    Row(
        "library-resume",
        {"in": BAD_CLICK},
        f"sessions in out {SKIP_ONE} --resume",
        {"from the start": f"sessions in out {SKIP_ONE}"},
        SAME_LINES,
        prepare="! sessions in out",
    ),
    Row("library-in-process", {"in": TEXT}, "wordcount in out --in-process", engines("wordcount"), SAME_LINES),
)
