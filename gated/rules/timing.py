"""The timeouts, polling intervals and backoff of a waiter. `gated.client.waiting` has the loop that uses them."""

from gated.rules.verdict import Braked, Skipped, Unlisted, Unresponsive, Verdict, WaitsForFleetKey, WaitsForPipeline

# How often a front waiter checks for changes that nobody announces.
POLL_S = 0.25  # a Bash gate may have left, the readings may have changed, or a waiter may be stopped
SLOW_POLL_S = 1.0  # a job may have been killed together with its guardian

DAEMON_S = 1.0  # how long the daemon has to answer
SLOW_DAEMON_S = 5.0  # the same on a slow machine. It must be less than OVERTIME_S
ANSWER_S = 2.0  # how long a waiter has to answer. One that takes longer is taken to be stopped
OVERTIME_S = 10.0  # how long a call waits past its deadline, while it is not clear that anything is in its way
LONGEST_SLEEP_S = 60.0
_SOON_S = 0.1
_PING_S = 2.0
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.002, 0.25


def patience_s(last: Verdict, load_s: float) -> float:
    """Returns how long to wait for the daemon.

    If this call was slow to load, the machine is crowded, and the daemon is slow too. A crowd that fell back on the
    folders would slow it further. So only the front waiters give up on it early.
    """
    return DAEMON_S if last.is_in_front else max(DAEMON_S, min(10 * load_s, SLOW_DAEMON_S))


def backoff_s(losses: int) -> float:
    """Returns the longest pause after a failed claim. It doubles with each failure."""
    return min(_FIRST_BACKOFF_S * 2.0 ** min(losses, 7), _LONGEST_BACKOFF_S)


def sleep_s(verdict: Verdict, left_s: float, *, has_daemon: bool) -> float:
    """Returns how long a waiter sleeps if nobody wakes it, given the time that is left until its deadline.

    The front waiters poll. The others wake only in case those are all gone or stopped, which is the less likely the
    further back they are.
    """
    if isinstance(verdict.reason, Unlisted | Unresponsive):
        return _SOON_S
    if left_s <= 0:  # it waits for the claims ahead of it, and a crowd that polled fast would starve those of CPU
        return _SOON_S if verdict.is_in_front else min(_SOON_S * verdict.position, ANSWER_S)
    if not verdict.is_in_front:
        return min(1.0 + verdict.position, LONGEST_SLEEP_S, left_s)
    # The daemon polls by itself, so a ping now and then is enough.
    # But it does not announce a change in the brake's cause.
    is_told = has_daemon and not isinstance(verdict.reason, Braked)
    return min(_PING_S if is_told else verdict.poll_s, left_s)


def is_news(verdict: Verdict) -> bool:
    """Says whether the verdict is worth a progress line. Some last only a moment."""
    reason = verdict.reason
    if isinstance(reason, WaitsForFleetKey):
        return bool(reason.by or reason.fault or verdict.pause)
    is_measuring = isinstance(reason, Braked) and reason.cause == "measuring"
    return not (is_measuring or isinstance(reason, WaitsForPipeline | Skipped | Unlisted | Unresponsive))
