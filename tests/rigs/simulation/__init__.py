"""The gate's real code on real files, with a pretend clock and pretend processes.

The waiter, the guardian, the daemon's table and chores, and the folder code run as greenlets. A step is one file
operation, and a seed chooses who takes the next. Between any two steps a process may be killed, suspended or stalled.
`props` lists the stand-ins, and `scenes` adds situations that chance seldom sets up.

The checks go by what the simulation knows of its processes, and not by the gate's verdicts:

    When                           What must hold
    after every step               No slot or lock is in two hands, unless they are parts of one job. No running job
                                   loses an entry.
    a job starts                   The limit, max_jobs, a pause, --slots all and the budget hold. It takes nothing that
                                   an earlier waiter needs, its GATE_SLOT is its own, and the brake has had its say.
    a job starts as quick          It was expected to be quick, and fewer than twice the slots were at work.
    a job starts as long           Fewer than the limit had started as long, or had come before it and proved long,
                                   not counting those that had rested.
    a call is told to wait         It is not a job's only nested call, waiting for one slot.
    a command gets a signal        Its gate-run was killed, or somebody asked for the stop.
    a call times out               A holder, a dead job's lock, a pause or a waiter that is awake was in its way.
                                   Memory that only lasting jobs have does not count.
    a call gives way in a cycle    There was one. No stage is refused a slot while its reader runs.
    a stage starts over the limit  It was in a cycle.
    a caller decides alone         There was no daemon, or one of the two had been held up.
    only lasting jobs are left     No call that wants one slot and no lock goes on waiting, unless a count is full.
    the faults stop                Everyone left is served, and a job that ends wakes the next without any poll.

What is left out:

- Commands, signals, measuring, the history and the daemon's trio tasks. The stage writes the forecasts and
  measurements, and only the daemon moves while gatectl acts. The brake's longest hold is cut to 8 s.
- The order of nested, piped or promoted calls, and the order against waiters that were ever suspended or lost a claim.
  For slots and memory, the order against waiters with locks is not checked either.
- Two holes of the Bash gate's own: it reaps by rename, and may be suspended between its mkdir and its pid. The gaps
  that docs/formats.md lists are allowed for. A Bash gate may also take a slot that a raised limit adds beside
  --slots all.

To see that it can fail, put one of these faults into the code. Each has turned it red:

    In the random run    reaping by rename, no tickets, EPERM read as dead, no token check, no doorbell, no verdicts
                         from the daemon, one borrowed slot for two calls, every nested wait taken for a cycle
    In a scene           release on the wrapper's death, no check of a claim, no slots or memory reserved for a waiter,
                         a timeout behind a suspended waiter, no brake, no search for cycles, quick jobs blind to
                         --slots all, an outgrown job that counts for nobody
"""
