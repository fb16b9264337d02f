"""The scheduling policy, as plain values and pure functions. Nothing here does I/O, so any process can run it.

Start with `admission`, which decides who may start. It hands out the resources in `resources/`.

    The values                    job, share, holder, waiter, snapshot, verdict, lock_names, names
    Preparing the requests        request, nesting, prediction, forecast, if_busy, deadlock
    One pass over the queue       admission, resources/, lasting (jobs that may never end), brake (overload)
    Acting on its result          decision, probes, timing, estimate
    Shared helpers                stages, liveness, lock_table, memory_sums, devices

A call starts like this. `gate-run` writes a `Job` into the gate folder, which makes it a `Waiter`. The scheduler reads
that folder into a `Snapshot`, and `admit` gives each waiter a reason. A waiter whose reason is `Go` writes a claim for
its `Share`, reads the other claims, and checks its own with `Resources.confirm`. It then runs its command as a
`Holder`, or removes its claim and waits again. Two claims that conflict may both fail, and each then backs off. This is
optimistic concurrency, so there is no mutex that a stopped process could hold.

In the code, every ordinary job has one slot in its `Share`, and a slot number. Only the jobs in the slot lane count for
the setting `slots`, so users are told that a quick job needs none. A job with no slots at all is called slotless.

A name that ends in _s is in seconds. It is a length of time, or a moment on the monotonic clock that all processes
share. A name that ends in _mib is an amount of memory.

Many values are stored by field name, and a job may run through an upgrade. So give each new field a default. To rename
a field, list its old name in `STORED_AS`.
"""
