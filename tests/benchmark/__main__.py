"""The benchmark. Run: python -m tests.benchmark [PART...], on Linux, on a quiet machine."""

import sys

from tests.benchmark import builds, changes, fleet, mixed, modelled, overhead, runners, watching

PARTS = {
    part.__name__: part
    for part in (
        *(overhead.calls, overhead.hand_offs, overhead.kills, overhead.crowds, overhead.stampede),
        *(overhead.waiting_cpu, overhead.waiting_memory, changes.changes),
        *(watching.estimates, watching.idling, watching.braking, builds.builds, mixed.mixed, runners.runners),
        *(modelled.modelled, fleet.fleet_faults, fleet.fleet_hand_offs),
    )
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"there is no part {unknown.pop()}; the parts are {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
    for row in PARTS[name]():
        print("  {:32}{:>18}   {}".format(*row), flush=True)
