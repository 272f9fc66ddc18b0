"""Running a race: the turns, the choice of the peer to compare with, and the rows that tell of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import memory
from benchmarks.calls import INTERFACES, Call, plain
from benchmarks.harness import Bench, Entrant, Quality, Race, Record, Row, best_of, kernel_alone
from benchmarks.report import figure, marked, mebibytes

# Warming up and noise are a small part of a turn this long, so it is not repeated.
LONG_SECONDS = 3
SHORT_SECONDS = 0.2


def _rest() -> None:
    """Peers' idle threads spin for a moment, which would be charged to whoever runs next."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.004:
            break


def _turn(entrant: Entrant) -> tuple[float, float, Any]:
    """The seconds in all, those in its kernel, and the result."""
    if entrant.before:
        entrant.before()
    _rest()
    kernel_alone.seconds, started = 0.0, time.perf_counter()
    result = entrant.run()
    seconds = time.perf_counter() - started
    return entrant.clock(result) if entrant.clock else seconds, kernel_alone.seconds, plain(result)


def _peers_peak(bench: Bench) -> memory.Peak:
    # Importing recserve's kernels holds this whole process to one thread.
    threadpool_limits(bench.threads)
    memory.release()
    return memory.Peak(memory.family() - memory.family(bench.server.process.pid))


def first_turn(bench: Bench, peer: Entrant) -> Record:
    peak = _peers_peak(bench)
    seconds, kernel, result = _turn(peer)
    grown = peak.growth()
    return Record(peer.judge(result), grown, [seconds], [kernel])


def search(bench: Bench, peer: Entrant, quality: Quality, goal: float, ours: float) -> Record:
    """Let a peer try until it reaches our quality, or has taken so long that it cannot win. Judging is free."""
    if ours < SHORT_SECONDS:
        # Our side was warm too.
        next(peer.run())
    cap, peak = max(2 * ours, min(10 * ours, 3)), _peers_peak(bench)
    tries, figures, seconds = peer.run(), [], 0.0
    while seconds < cap and not (figures and quality.reaches(figures[-1], goal)):
        taken, _, result = _turn(replace(peer, run=lambda: next(tries, None)))
        if result is None:
            break
        seconds += taken
        if not figures:
            grown = peak.growth()
        figures.append(peer.judge(result))
    best = max(figures, key=quality.merit)
    return Record(best, grown, [seconds], [0.0], len(figures), seconds >= cap and not quality.reaches(best, goal))


def rival(quality: Quality, ours: float, peers: dict[str, Record]) -> str:
    """The fastest peer that reaches our quality or, if none does, the fastest of the best."""
    goal = min(ours, max((peer.quality for peer in peers.values()), key=quality.merit), key=quality.merit)
    good = (name for name, peer in peers.items() if quality.reaches(peer.quality, goal))
    return min(good, key=lambda name: median(peers[name].seconds))


@dataclass
class Result:
    race: Race
    ours: Record
    answer: Any
    peers: dict[str, Record]

    @property
    def rival(self) -> str:
        return rival(self.race.quality, self.ours.quality, self.peers)

    def time(self, seconds: float) -> str:
        return f"{figure(self.race.count / seconds)}/s" if self.race.count else figure(seconds)

    def cell(self, record: Record) -> str:
        tries = f" in {record.tries} {'try' if record.tries == 1 else 'tries'}" if record.tries else ""
        return f"{self.time(median(record.seconds))}{tries}{', capped' * record.capped} ({record.quality:.4g})"


def run(bench: Bench, race: Race, repeats: int) -> Result:
    """The first turn warms each side up, and gives its quality and memory. Then the sides that matter take turns."""
    if isinstance(call := race.ours.run, Call):
        race = replace(race, ours=replace(race.ours, run=call.through(call.usual)))
    peak = memory.Peak(memory.family(bench.server.process.pid))
    seconds, _, answer = _turn(race.ours)
    grown = peak.growth()
    ours = Record(race.ours.judge(answer), grown, [seconds], [0.0])
    result = Result(race, ours, answer, {})
    for name, peer in race.peers.items():
        if bench.rows <= peer.most_rows and not peer.searches:
            result.peers[name] = peer.record or first_turn(bench, peer)
    sides = [(race.ours, ours)]
    if result.peers:
        # One that is far slower than the rival will not become the rival.
        near = 2 * result.peers[result.rival].seconds[0]
        sides += [(race.peers[name], record) for name, record in result.peers.items() if record.seconds[0] <= near]
    _take_turns([side for side in sides if side[1].seconds[0] < LONG_SECONDS or side[0].clock], repeats)
    for name, peer in race.peers.items():
        if bench.rows <= peer.most_rows and peer.searches:
            result.peers[name] = search(bench, peer, race.quality, ours.quality, median(ours.seconds))
    return result


def _take_turns(sides: list[tuple[Entrant, Record]], repeats: int) -> None:
    for _, record in sides:
        record.seconds, record.kernel_seconds = [], []
    for _ in range(repeats):
        for entrant, record in sides:
            seconds, kernel, _ = _turn(entrant)
            record.seconds.append(seconds)
            record.kernel_seconds.append(kernel)


def _times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"


def _ratio(result: Result) -> str:
    ours, theirs, quality = result.ours, result.peers[result.rival], result.race.quality
    ratio = median(theirs.seconds) / median(ours.seconds)
    text = marked("> " * theirs.capped + _times(ratio), ratio >= result.race.goal)
    if len(ours.seconds) + len(theirs.seconds) > 2 and not theirs.capped:
        text += f" ({min(theirs.seconds) / max(ours.seconds):.1f}–{max(theirs.seconds) / min(ours.seconds):.1f})"
    if not quality.reaches(theirs.quality, ours.quality):
        text += "; no peer reaches our quality, so this is the best"
    elif not quality.reaches(ours.quality, theirs.quality):
        text += "; **our quality is lower**"
    fastest = min(median(peer.seconds) for peer in result.peers.values())
    if fastest < median(theirs.seconds):
        text += f"; {_times(fastest / median(ours.seconds))} against the fastest, which is worse"
    return text


def race_row(result: Result) -> Row:
    race, peers = result.race, result.peers
    others = sorted(peers.keys() - {result.rival}, key=lambda name: median(peers[name].seconds)) if peers else []
    told = [f"{name} {result.cell(peers[name])}" for name in others]
    told += [f"{name} capped: not run at this size" for name in race.peers if name not in peers]
    grown = [result.ours.memory, *([peers[result.rival].memory] if peers else [])]
    return {
        "Work": race.work,
        "Quality": race.quality.name + " ↓" * race.quality.lower_is_better,
        "recserve, s (quality)": result.cell(result.ours),
        "Fastest peer at that quality": f"{result.rival} {result.cell(peers[result.rival])}" if peers else "",
        "Ratio (range)": _ratio(result) if peers else "",
        "Goal": figure(race.goal) if peers else "",
        "Peak MiB: ours, peer's": ", ".join(map(mebibytes, grown)),
        "Other peers": "; ".join(told),
    }


def kernel_row(result: Result) -> Row:
    """Beside the rival's own kernel or, if it marks none, that of the fastest peer that does."""
    timed = {name: median(peer.kernel_seconds) for name, peer in result.peers.items() if any(peer.kernel_seconds)}
    name = result.rival if result.rival in timed else min(timed, key=timed.get)
    with threadpool_limits(1):
        _rest()
        seconds = best_of(1, result.race.kernel)
        if seconds < LONG_SECONDS:
            seconds = median(best_of(1, result.race.kernel) for _ in range(3 if seconds < 1 else 1))
    return {
        "Kernel alone": result.race.work,
        "recserve, s": figure(seconds),
        "Share of the whole call": f"{seconds / median(result.ours.seconds):.0%}",
        "Peer, s": f"{name} {figure(timed[name])}",
        "Ratio": _times(timed[name] / seconds),
    }


def interface_row(result: Result, call: Call) -> Row:
    """Seconds through each interface, with the rival's time over each. All must give the same quality."""
    usual = call.usual
    row, race = {"Through each interface, s (ratio)": result.race.work}, result.race
    for interface in INTERFACES:
        if interface == usual:
            seconds = median(result.ours.seconds)
        elif send := call.through(interface):
            entrant = replace(race.ours, run=send)
            seconds, _, answer = _turn(entrant)
            if not race.quality.reaches(quality := entrant.judge(answer), result.ours.quality):
                raise RuntimeError(f"{interface} gave the quality {quality}, and {usual} {result.ours.quality}")
            if seconds < SHORT_SECONDS:
                seconds = median([seconds, _turn(entrant)[0], _turn(entrant)[0]])
        else:
            row[interface] = ""
            continue
        ratio = f" ({_times(median(result.peers[result.rival].seconds) / seconds)})" if result.peers else ""
        row[interface] = result.time(seconds) + ratio
    return row


def rows(bench: Bench, race: Race, repeats: int, every_interface: bool) -> Iterator[Row]:
    result = run(bench, race, repeats)
    yield race_row(result)
    if race.afterwards:
        yield race.afterwards(result.answer, median(result.ours.seconds))
    # The way in makes no difference to a long fit.
    if every_interface and isinstance(race.ours.run, Call) and median(result.ours.seconds) < 2:
        yield interface_row(result, race.ours.run)
    if race.kernel:
        yield kernel_row(result)
