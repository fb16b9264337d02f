"""The simulators that a call names: their locks, and the member of a pool in place of a name."""

from gated import tools
from gated.client.options import Options
from gated.host import simulators
from gated.lean import Callable, replace
from gated.rules.devices import EVERY_DEVICE, RUNTIME, Device, meant_by, originals_of, version
from gated.rules.job import Need
from gated.rules.lock_names import member_locks
from gated.text import fold

Pools = dict[str, tuple[str, ...]]


def added_to(need: Need, use: tools.DeviceUse, is_template: Callable[[str], bool]) -> Need:
    """A word that means no known device is locked as it is spelt."""
    known = simulators.listing() if use.locks else []
    spellings: list[str] = []
    for word in (each for each in use.locks if not is_template(each)):
        if word in ("all", "booted") and not use.drives:  # what these mean may change during the wait
            spellings += [EVERY_DEVICE, *(each.id for each in known if word == "all" or each.is_booted)]
        else:
            meant = (original for each in meant_by(word, known) for original in originals_of(each, known))
            spellings += [each.spelling for each in meant] or [word]
    boots = [word if is_template(word) else fold(_likeliest(word, known)) for word in use.boots]
    locks = tuple(dict.fromkeys(need.locks + member_locks(tuple(spellings))))
    return replace(need, locks=locks, devices=tuple(boots), makes_clones=use.makes_clones, drives_a_device=use.drives)


def _likeliest(word: str, known: list[Device]) -> str:
    return next((each.id for each in meant_by(word, known)), word)


def draw_on_pools(options: Options, pools: Pools) -> Pools:
    """Puts `id={POOL}` in place of each test destination that has a pool's very name. Returns the pools to go by."""
    call = tools.read(options.command) if options.command and pools else None
    if not (call and call.name == "xcodebuild" and call.devices().boots):
        return pools
    from gated.tools.simulators import fields, may_be_a_simulator, spelling

    pairs = enumerate(zip(options.command, options.command[1:], strict=False), 1)
    destinations = {index: value for index, (option, value) in pairs if option == "-destination"}
    names = [fields(each).get("name") for each in destinations.values()]
    for index, destination in destinations.items():
        given = fields(destination) if may_be_a_simulator(destination) else {}
        name = given.pop("name", "")
        is_named_once = names.count(name) == 1  # a job has one member of a pool, and two versions need two
        if (
            name in pools
            and is_named_once
            and "id" not in given
            and (members := _members(pools[name], spelling(destination)))
        ):
            kept = [f"{key}={value}" for key, value in given.items() if key != "OS"]
            options.command[index] = ",".join([*kept, f"id={{{name}}}"])
            options.device_pools.append(name)
            pools = pools | {name: members}
    options.pools += options.device_pools
    return pools


def _members(pool: tuple[str, ...], wanted: str) -> tuple[str, ...]:
    """Returns the ids of the members that have the version which xcodebuild would choose.

    That is the one asked for, or else the newest of the members' platform. If only a device outside the pool has it,
    no member will do. If no device can be read, all will.
    """
    known, runtime = simulators.listing(), wanted.partition(RUNTIME)[2]
    if not known:
        return () if runtime else pool
    found = [device for member in pool for device in meant_by(member, known)]
    platforms = {each.platform for each in found}
    if found and not runtime:
        runtime = max((each for each in known if each.platform in platforms), key=version).runtime
    return tuple(dict.fromkeys(each.id for each in found if each.runtime == runtime))
