"""Time recserve beside its peers, and print Markdown tables. Bold figures miss their goal."""

import argparse
import sys
from pathlib import Path

from benchmarks import machine

FAMILIES = ("knn", "kmeans", "tfidf", "lfm", "ratings", "recommender")
RACES = (*FAMILIES, "events", "approximate")
QUALITY = ("replay", "next_item", *FAMILIES)
PARTS = (
    *RACES,
    "json_bodies",
    "small",
    "serving",
    "search",
    "large_shop",
    "large_log",
    "merchandising",
    "reports",
    "costs",
    "growth",
    "sizing",
    "setups",
    "limits",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART[.GROUP]", help=f"races, or any of {', '.join(PARTS)}; by default all")
    add("--rows", type=float, nargs="+", help="sizes of the generated inputs; by default each part's own")
    add("--repeats", type=int, default=3, help="timed turns of each side (default 3)")
    add("--one-interface", action="store_true", help="send each call only in the way that races the peers")
    add("--avx2", action="store_true", help="hold numba, NumPy, OpenBLAS and faiss to AVX2, on both sides")
    add("--quality", type=Path, metavar="DATA", help="compare quality on the real sets in this folder instead")
    add("--list", action="store_true", help="name the groups, and run nothing")
    options = parser.parse_args()
    known = QUALITY if options.quality else PARTS
    names = [each for name in options.parts or known for each in (RACES if name == "races" else [name])]
    if unknown := [name for name in names if name.partition(".")[0] not in (*PARTS, *known)]:
        parser.error(f"there is no part {unknown[0]}")
    machine.choose_instructions(options.avx2)

    from benchmarks import running

    if options.list:
        print(*(group.name for name in names for group in running.groups(name)), sep="\n")
        return
    with running.Run(options.repeats, not options.one_interface) as run:
        if options.quality:
            run.quality([name for name in QUALITY if name in names], options.quality)
        else:
            run.parts(names, [int(rows) for rows in options.rows or ()], together=RACES)
    sys.exit(f"Failed: {'; '.join(run.report.failures)}" if run.report.failures else 0)


if __name__ == "__main__":
    main()
