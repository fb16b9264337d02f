"""Where the report puts each job."""

from gatectl.watching.report import timeline

STATE = {"slots": 2, "max_load": 4, "waiting": []}
JOB = {"worktree": "/src", "branch": "", "arrived_at": 0, "wait_s": 0, "run_s": 100, "slots": 1, "slot_limit": 2}
JOB |= {"slotless_s": 0, "suspended_s": 0}


def job(label, **fields):
    return JOB | {"label": label, "light": 0, "outcome": "exited", "status": 0} | fields


def chart(jobs):
    return timeline.Chart(lambda: iter(jobs), [], STATE, 0, 100)


def labels(lanes):
    return [[bar.label for bar in lane] for lane in lanes]


def test_a_lent_job_lies_past_the_slots_and_a_light_one_apart():
    drawn = chart([job("a"), job("b"), job("light", slots=0, light=1), job("lent", arrived_at=10, run_s=50)])
    assert (labels(drawn.lanes), drawn.slots, labels(drawn.slotless)) == ([["a"], ["b"], ["lent"]], 2, [["light"]])


def test_a_successor_that_starts_a_moment_early_is_not_taken_for_lent():
    drawn = chart([job("a"), job("b", run_s=50), job("lent", run_s=10), job("next", wait_s=49.9, run_s=10)])
    assert labels(drawn.lanes) == [["a"], ["b", "next"], ["lent"]]


def test_the_slots_of_an_earlier_limit_were_not_lent():
    assert chart([job(label, slot_limit=3) for label in "abc"]).slots == 3


def test_running_jobs_take_only_the_slots_that_are_their_own():
    now = {"waited_seconds": 0, "seconds": 100, "slot_seconds": 100, "borrowed_slots": 0}
    nested = job("nested", **now) | {"borrowed_slots": 1}
    light = job("light", light=True, **now) | {"slot_seconds": 0}
    running = [job("outer", **now), nested, light]
    drawn = chart(timeline.unfinished(STATE | {"running": running}, 100))
    assert (labels(drawn.lanes), labels(drawn.slotless)) == ([["outer"], []], [["nested"], ["light"]])


def test_any_number_of_light_jobs_fit_in_a_few_lanes():
    drawn = chart([job("light", slots=0, light=1)] * 50)
    assert len(drawn.slotless) == 3 and sum(map(len, drawn.slotless)) == 50


def test_a_released_hold_succeeded():
    assert chart([job("ci", outcome="released", status=0)]).lanes[0][0].kind == "ok"


def test_a_job_that_proved_heavy_is_in_a_slots_lane_only_from_its_turn():
    drawn = chart([job("a"), job("b", run_s=50), job("tried", arrived_at=10, run_s=90, slotless_s=5, suspended_s=35)])
    assert (labels(drawn.lanes), labels(drawn.slotless)) == ([["a"], ["b", "tried"]], [["tried"]])
