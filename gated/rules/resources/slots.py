"""The slots: a counting semaphore that is reentrant for related jobs.

Without the setting `quick`, at most `slots` jobs run, and that is all. With it there are two limits:

1. At most twice `slots` jobs work at once. A job that has been idle for a minute does not count.
2. A long call also waits until fewer than `slots` long jobs are ahead of it. Those are the jobs that started as long,
   and the ones that arrived before it and have proved long since.

So a wrong prediction delays later arrivals as if it had been right, and never delays an earlier one.

Every job in either lane gets a slot number, which is its GATE_SLOT. A call may borrow a number if all who use it are
related to the call. A number counts once, however many share it.
"""

from gated.lean import Sequence, replace
from gated.rules.holder import Holder, Running
from gated.rules.request import Request
from gated.rules.resources.base import Inventory, Resource
from gated.rules.share import Share
from gated.rules.stages import stage_of
from gated.rules.verdict import Paused, Shortage, ShortOfSlots, keeps_its_turn
from gated.rules.waiter import BashWaiter, Waiter

_MOST_NAMED = 4
# Names sort by arrival, so a name also serves as a position in the queue. These two sort before and after every name.
_FIRST, _LAST = "", "~"


class Slots(Resource):
    def __init__(self, inventory: Inventory) -> None:
        capacity = inventory.capacity
        self._limit = capacity.slots
        with_a_slot = [each for each in inventory.holders if each.share.slots]
        self._jobs = sorted(with_a_slot, key=lambda each: each.tag.started_s)

        self._builds_by_number: dict[int, set[str]] = {}
        self._numbers_of_long_starts: set[int] = set()
        self._working: list[Holder] = []  # the jobs that count for the first limit
        self._started_long: list[Holder] = []  # these count for the second limit of every call
        self._proved_long: list[Holder] = []  # these count for that of later arrivals only
        for job in self._jobs:
            for number in job.counted_numbers:
                self._builds_by_number.setdefault(number, set()).add(job.build)
                if job.share.lane == "slot":
                    self._numbers_of_long_starts.add(number)
            stage = stage_of(job) if capacity.quick_s else "slotted"
            if stage != "resting":
                self._working.append(job)
            if stage == "slotted":
                self._started_long.append(job)
            elif stage == "outgrown":
                self._proved_long.append(job)

        # The rest changes as waiters take or reserve slots.
        most_working = 2 * self._limit if capacity.quick_s else self._limit
        self._room_to_work = most_working - _count(self._working)
        self._slots_granted = 0
        self._users: list[Holder | Waiter] = [*self._jobs]
        self._exclusive_users: list[Holder | Waiter] = [each for each in self._jobs if each.share.slots > self._limit]

    def choose(self, request: Request, share: Share) -> Share:
        """Fills in the slots that the call would borrow, and its lane."""
        if request.calling_tool:
            numbers = request.calling_tool.counted_numbers
        else:
            numbers = self._borrowable(request.related)
        if share.slots > 1:  # Such a call is long, so only the slots of long jobs will do.
            numbers = tuple([each for each in numbers if each in self._numbers_of_long_starts])
        if borrowed := numbers[: min(share.slots, self._limit)]:
            if borrowed[0] in self._numbers_of_long_starts:
                return replace(share, borrowed=borrowed)
            return replace(share, borrowed=borrowed, lane="quick")
        if share.size.is_quick and not request.is_inside_a_slot:
            return replace(share, lane="quick")
        return share

    def shortage(self, request: Request, share: Share) -> ShortOfSlots | None:
        if isinstance(request.waiter, BashWaiter) and not self._has_a_folder_for_bash():
            return self._explain(request, share)
        needed = share.slots - len(share.borrowed)
        is_in_its_jobs_slots = bool(share.part_of) or not needed
        runs_alone = not self._unrelated_users(request)
        if is_in_its_jobs_slots or runs_alone or share.breaks_deadlock:
            return None
        free = self._room_to_work
        if share.lane == "slot":
            free = min(free, self._free_slots(_position(request, share)))
        wants_all = share.slots > self._limit
        another_wants_all = any(each.name not in request.related for each in self._exclusive_users)
        if needed > free or wants_all or another_wants_all:
            return self._explain(request, share)
        return None

    def take(self, request: Request, share: Share) -> None:
        if share.part_of or not share.slots:
            return
        self._add_user(request)
        for number in share.borrowed:
            self._builds_by_number[number].add(request.name)
        needed = share.slots - len(share.borrowed)
        self._room_to_work -= needed
        if share.lane == "slot":
            self._slots_granted += needed

    def reserve(self, request: Request, reason: Shortage | Paused) -> None:
        """Keeps every free slot for the waiter. Quick calls may still start, unless it wants the machine alone."""
        if not (keeps_its_turn(reason) and request.need.slots):
            return
        free = max(0, self._free_slots(_FIRST if request.waiter.promoted_s else request.name))
        if free or request.need.slots > self._limit:
            self._add_user(request)
            self._room_to_work -= free
            self._slots_granted += free

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        return self._unrelated_users(request)

    def confirm(self, request: Request, claimer: Running) -> bool:
        return self._may_have_its_numbers(request, claimer) and not self.shortage(request, claimer.share)

    @property
    def in_use(self) -> int:
        """Returns the number that messages show. A job that wants all slots counts as the limit."""
        numbers: set[int] = set()
        for job in self._started_long:
            numbers.update(job.counted_numbers)
        return min(_count(self._long_jobs_ahead_of(_LAST)), max(self._limit, len(numbers)))

    def has_a_slot(self, proved_long: Holder) -> bool:
        """Tells `status` whether the long jobs ahead of this one leave it a slot."""
        return self._free_slots(proved_long.name) > 0

    def _long_jobs_ahead_of(self, position: str) -> list[Holder]:
        return self._started_long + [each for each in self._proved_long if each.name < position]

    def _free_slots(self, position: str) -> int:
        return self._limit - _count(self._long_jobs_ahead_of(position)) - self._slots_granted

    def _has_a_folder_for_bash(self) -> bool:
        """The Bash script sees only the slot folders whose numbers are below the limit."""
        return any(number not in self._builds_by_number for number in range(self._limit))

    def _borrowable(self, related: set[str]) -> tuple[int, ...]:
        """Returns the numbers that only these jobs use."""
        if not related:
            return ()
        return tuple(sorted(number for number, builds in self._builds_by_number.items() if builds <= related))

    def _unrelated_users(self, request: Request) -> list[Holder | Waiter]:
        found = []
        for user in self._users:
            name = user.build if isinstance(user, Holder) else user.name
            if name not in request.related:
                found.append(user)
        return found

    def _add_user(self, request: Request) -> None:
        self._users.append(request.waiter)
        if request.need.slots > self._limit:
            self._exclusive_users.append(request.waiter)

    def _may_have_its_numbers(self, request: Request, claimer: Running) -> bool:
        share = claimer.share
        if share.part_of:  # It is in its calling tool's slots, if that still has them.
            return all(share.part_of in self._builds_by_number.get(number, ()) for number in share.borrowed)
        if not self._builds_by_number.keys().isdisjoint(claimer.numbers):
            return False
        if not set(share.borrowed) <= set(self._borrowable(request.related)):
            return False
        # A long job must not take a number that the Bash script cannot see, while that script could take a lower one.
        takes_a_slot = share.lane == "slot" and share.slots > len(share.borrowed)
        is_hidden_from_bash = min(claimer.slot_numbers, default=0) >= self._limit
        return not (takes_a_slot and is_hidden_from_bash and self._has_a_folder_for_bash())

    def _explain(self, request: Request, share: Share) -> ShortOfSlots:
        """Builds the reason for a refusal. This decides only what the message says."""
        position = _position(request, share)
        long_jobs = self._long_jobs_ahead_of(position)
        needed = min(share.slots, self._limit)
        lacking = needed - len(share.borrowed) if share.lane == "slot" else 0
        wants_all = share.slots > self._limit
        holders_leave_enough = not lacking or lacking <= self._limit - _count(long_jobs)
        all_leave_enough = not lacking or lacking <= self._free_slots(position)
        at_the_working_limit = self._room_to_work <= 0 and all_leave_enough and not (wants_all or self._exclusive_users)

        if at_the_working_limit:
            rivals = self._working
        elif wants_all or holders_leave_enough or request.related:
            rivals = self._jobs
        else:
            rivals = long_jobs
        rival_names = {each.name for each in rivals} - request.related
        tags = []
        for rival in rivals:
            if rival.build not in request.related and rival_names.isdisjoint(rival.share.ancestors):
                tags.append(rival.tag)

        # Waiters are added after the holders. So if a waiter has taken or reserved the slots, it is the last user.
        last_user = (self._exclusive_users or self._users)[-1]
        behind = last_user.tag if isinstance(last_user, Waiter) and holders_leave_enough else None
        named = tuple(tags[:_MOST_NAMED])
        return ShortOfSlots(
            needed, self.in_use, self._limit, named, len(tags) - len(named), behind, at_the_working_limit
        )


def _position(request: Request, share: Share) -> str:
    """A promoted call, and a call inside a job, count as having arrived before everyone."""
    return _FIRST if share.ignores_pause else request.name


def _count(jobs: Sequence[Holder]) -> int:
    """Returns how many slots these jobs use together."""
    numbers: set[int] = set()
    without_a_number = 0  # A job may be still claiming its numbers, or want more slots than there are.
    for job in jobs:
        numbers.update(job.counted_numbers)
        without_a_number += job.share.slots - len(job.counted_numbers)
    return len(numbers) + without_a_number
