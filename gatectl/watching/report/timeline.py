"""The report's geometry: where each job, tick and curve goes."""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gatectl.watching import past
from gated.history import queries
from gated.history.queries import Row

WIDTH = 1000
_TICK_STEPS_S = (1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800, 2_592_000, 31_536_000)
_MOST_TICKS = 10
_MOST_SLOTLESS_LANES = 3  # beyond these, bars overlap
_LOAD_GAP_S = 120.0  # the load is sampled only while jobs run


@dataclass
class Bar:
    """One job, or several that are too brief to tell apart."""

    x: float
    width: float
    label: str
    title: str
    kinds: defaultdict[str, float]  # how much of its width each kind of job had
    jobs: int = 1

    @property
    def kind(self) -> str:
        return max(self.kinds, key=self.kinds.__getitem__)

    @property
    def opacity(self) -> float:
        """Returns how much of the time its slot was held."""
        return 1 if self.jobs == 1 else round(min(1, max(0.25, sum(self.kinds.values()) / self.width)), 2)


def unfinished(state: Row, now: float) -> list[Row]:
    """Returns the jobs that are in the gate now, as rows of the history."""

    def row(job: Row, wait_s: float, run_s: float | None, slots: int) -> Row:
        times = {"arrived_at": now - wait_s - (run_s or 0), "wait_s": wait_s, "run_s": run_s}
        times |= {"slotless_s": (run_s or 0) - job.get("slot_seconds", 0) if slots else 0, "suspended_s": 0}
        return job | times | {"outcome": "running", "slots": slots, "slot_limit": state["slots"]}

    running = [row(job, job["waited_seconds"], job["seconds"], past.own_slots(job)) for job in state["running"]]
    return running + [row(job, job["seconds"], None, 0) for job in state["waiting"]]


def kind(job: Row) -> str:
    """Returns the class that colours it."""
    if job["outcome"] == "running":
        return "running"
    if queries.succeeded(job):
        return "ok"
    return "failed" if job["outcome"] in ("exited", "signalled", "timed out") else "stopped"


Span = tuple[float, float, Row]  # from when to when, and of which job


def _in_slots(job: Row) -> Iterator[Span]:
    if job["run_s"] is not None and job["slots"] > 0:
        started_at = job["arrived_at"] + job["wait_s"]
        yield started_at + job["slotless_s"] + job["suspended_s"], started_at + job["run_s"], job


def _without_a_slot(job: Row) -> Iterator[Span]:
    if job["run_s"] is not None and (job["slots"] <= 0 or job["slotless_s"]):
        started_at = job["arrived_at"] + job["wait_s"]
        yield started_at, started_at + job["slotless_s" if job["slots"] > 0 else "run_s"], job


def _in_line(job: Row) -> Iterator[Span]:
    suspended_at = job["arrived_at"] + job["wait_s"] + job["slotless_s"]
    for start, length_s in ((job["arrived_at"], job["wait_s"]), (suspended_at, job["suspended_s"])):
        if length_s >= 0.25:
            yield start, start + length_s, job


def _by_start(jobs: Iterable[Row], spans_of: Callable[[Row], Iterator[Span]]) -> Iterator[Span]:
    """No span starts before its job arrives, so only those of the jobs that were there at once are held."""
    pending: list[tuple[float, int, Span]] = []
    for number, span in enumerate(span for job in jobs for span in spans_of(job)):
        while pending and pending[0][0] <= span[2]["arrived_at"]:
            yield heapq.heappop(pending)[2]
        heapq.heappush(pending, (span[0], number, span))
    yield from (span for _, _, span in sorted(pending))


def _queue_changes(jobs: Iterable[Row]) -> Iterator[tuple[float, int]]:
    """Yields when the line grew or shrank by one, in order."""
    ends: list[float] = []
    for start, end, _ in _by_start(jobs, _in_line):
        while ends and ends[0] <= start:
            yield heapq.heappop(ends), -1
        yield start, 1
        heapq.heappush(ends, end)
    yield from ((at, -1) for at in sorted(ends))


class Chart:
    """`jobs` gives them in order of arrival, afresh for each pass: there may be too many to hold."""

    width = WIDTH

    def __init__(
        self, jobs: Callable[[], Iterator[Row]], loads: list[tuple[float, float]], state: Row, since: float, now: float
    ) -> None:
        first, last = now, since
        self.slots = state["slots"]  # the highest limit of the period; the lanes past it are over the limit
        for job in jobs():
            self.slots = max(self.slots, job["slot_limit"])
            first = min(first, job["arrived_at"])
            last = max(last, job["arrived_at"] + job["wait_s"] + (job["run_s"] or 0))
        self.start = max(since, first)
        self.end = max(min(last, now), self.start + 1)
        self.lanes = self._lanes(jobs(), state["slots"])
        self.slotless = self._slotless(jobs())
        queue = self._queue(jobs())
        self.longest_queue = max(1, *queue)
        self.queue = " ".join(f"H{x}V{length}" for x, length in enumerate(queue) if x == 0 or length != queue[x - 1])
        self.timeouts = sorted(
            {round(self.x(j["arrived_at"] + j["wait_s"])) for j in jobs() if j["outcome"] == "timed out"}
        )
        highest = max((load for _, load in loads), default=0)
        is_in_range = state["max_load"] is not None and state["max_load"] <= 4 * max(highest, 2)
        self.max_load = state["max_load"] if is_in_range else None  # or it would dwarf the rest
        self.highest_load = math.ceil(max(1, highest, self.max_load or 0))
        self.load = self._curve(loads)

    def x(self, at: float) -> float:
        return round(min(1, max(0, (at - self.start) / (self.end - self.start))) * WIDTH, 4)

    def _lanes(self, jobs: Iterable[Row], limit: int) -> list[list[Bar]]:
        """Each job takes the lowest lanes that are free, as it takes the lowest slots."""
        lanes: list[list[Bar]] = [[] for _ in range(min(limit, 16))]
        free, busy = list(range(len(lanes))), list[tuple[float, int]]()
        for start, end, job in _by_start(jobs, _in_slots):
            # Its successor may start a moment before a job notes its end.
            while busy and busy[0][0] <= start + (2 if sum(n < job["slot_limit"] for n in free) < job["slots"] else 0):
                heapq.heappush(free, heapq.heappop(busy)[1])
            for _ in range(job["slots"]):
                lane = heapq.heappop(free) if free else len(lanes)
                lanes += [[]] if lane == len(lanes) else []
                heapq.heappush(busy, (end, lane))
                self._add(lanes[lane], job, self.x(start), self.x(end))
        return lanes

    def _slotless(self, jobs: Iterable[Row]) -> list[list[Bar]]:
        """Lanes for the jobs that ran without a slot of their own."""
        lanes: list[list[Bar]] = [[] for _ in range(_MOST_SLOTLESS_LANES)]
        ends = [-math.inf] * len(lanes)
        for start, end, job in _by_start(jobs, _without_a_slot):
            lane = next((lane for lane, last in enumerate(ends) if last <= start), ends.index(min(ends)))
            ends[lane] = max(ends[lane], end)
            self._add(lanes[lane], job, self.x(start), self.x(end))
        return [lane for lane in lanes if lane]

    @staticmethod
    def _add(lane: list[Bar], job: Row, left: float, right: float) -> None:
        if lane and right - lane[-1].x < 2:
            bar = lane[-1]
            bar.jobs, bar.width = bar.jobs + 1, max(bar.width, right - bar.x)
            bar.kinds[kind(job)] += right - left
            bar.title = f"{bar.jobs} jobs, in the colour of most"
            return
        title = (
            f"{job['label']}\n{job['worktree']} {job['branch']}\n{past.clock(job['arrived_at'])}: "
            f"waited {past.span(past.waited_s(job))}, ran {past.span(past.worked_s(job))}, {past.ending(job)}"
            + ", quick"
            * bool(job["light"] and not job["slots"])
        )
        width = max(1.0, right - left)
        lane.append(
            Bar(min(left, WIDTH - width), width, job["label"], title, defaultdict(float, {kind(job): right - left}))
        )

    def _queue(self, jobs: Iterable[Row]) -> list[int]:
        """Returns the most that waited at once, for each pixel."""
        most, length, last = [0] * (WIDTH + 1), 0, 0
        for at, change in _queue_changes(jobs):
            x = int(self.x(at))
            most[last : x + 1] = [max(each, length) for each in most[last : x + 1]]
            length, last = length + change, x
        return most

    def _curve(self, loads: list[tuple[float, float]]) -> str:
        highest: dict[int, tuple[float, float]] = {}
        for at, load in loads:
            x = int(self.x(at))
            highest[x] = (at, max(load, highest.get(x, (0, 0))[1]))
        gap_s = max(_LOAD_GAP_S, 3 * (self.end - self.start) / WIDTH)
        steps, last_at = [], -math.inf
        for x, (at, load) in highest.items():
            steps.append(f"M{x} {load:.2f}h0" if at - last_at > gap_s else f"L{x} {load:.2f}")
            last_at = at
        return "".join(steps)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        length_s = self.end - self.start
        step_s = next((step for step in _TICK_STEPS_S if length_s / step <= _MOST_TICKS), _TICK_STEPS_S[-1])
        form = (
            "%H:%M:%S" if step_s < 60 else "%H:%M" if length_s <= 86_400 else "%a %H:%M" if step_s < 86_400 else "%b %d"
        )
        offset_s = time.localtime(self.end).tm_gmtoff
        first = math.ceil((self.start + offset_s) / step_s) * step_s - offset_s
        return [(self.x(at), past.clock(at, form)) for at in range(first, int(self.end) + 1, step_s)]
