"""Has copydetect compare each pair of the files in submissions/, and writes those that are alike to pairs.json."""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path

from copydetect import CodeFingerprint, compare_files

# These count the characters that copydetect keeps of a source: one for each name, and none for space and comments.
SHORTEST_MATCH = 25
LEAST_SHARED = 60
LEAST_SHARE = 0.6
# In a class of at least this size, code that most have is taken for starter code.
LARGE_CLASS = 8
MAX_PAIRS = 2000


def fingerprint(path: Path, starter: set[int]) -> CodeFingerprint:
    return CodeFingerprint(str(path), SHORTEST_MATCH, 1, boilerplate=list(starter))


def starter_hashes(submissions: list[Path]) -> set[int]:
    hashes = {h for path in Path("starter").glob("*") for h in fingerprint(path, set()).hashes}
    if len(submissions) >= LARGE_CLASS:
        counts = Counter(h for path in submissions for h in fingerprint(path, set()).hashes)
        hashes.update(h for h, count in counts.items() if 2 * count > len(submissions))
    return hashes


def main() -> None:
    paths = sorted(Path("submissions").iterdir(), key=lambda path: int(path.stem))
    together = json.load(sys.stdin)
    starter = starter_hashes(paths)
    prints = {int(path.stem): fingerprint(path, starter) for path in paths}
    pairs = []
    for a, b in itertools.combinations(prints, 2):
        if together[a] == together[b] or prints[a].hashes.isdisjoint(prints[b].hashes):
            continue
        shared, shares, places = compare_files(prints[a], prints[b])
        if shared >= LEAST_SHARED and max(shares) >= LEAST_SHARE:
            sides = [
                {"index": index, "share": min(float(share), 1), "matches": place.T.tolist()}
                for index, share, place in zip((a, b), shares, places)
            ]
            pairs.append((min(shares) + max(shares), sides))
    pairs.sort(key=lambda pair: -pair[0])
    Path("pairs.json").write_text(json.dumps({"found": len(pairs), "pairs": [sides for _, sides in pairs[:MAX_PAIRS]]}))


main()
