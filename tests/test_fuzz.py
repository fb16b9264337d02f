"""Whatever is in a message, a file or an argument, the readers give a value or their own error."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import hypothesis
import msgpack
from hypothesis import given
from hypothesis import strategies as st

from gated import GateError, settings, text, tools, wire
from gated.client import options
from gated.explain import View
from gated.folders import keys, recovery
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.history import intake
from gated.rules.model import Job

fuzz = hypothesis.settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 200)),
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
NAME = "1" + "0" * 16 + ".abcdef.123456"
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary()
scalars |= st.sampled_from([0, 1, 2.0, NAME, "key:k", "path:/", "path:", "k", "/", "\0"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=6)
fields = st.sampled_from([*Job.__annotations__, "outcome", "ended_s", "status", "loads", "cpu_s", "peak_kib"])
maps = st.dictionaries(fields, values, max_size=4)
records = st.binary() | maps.map(lambda each: msgpack.packb({"name": NAME, "outcome": "x", "ended_s": 1.0} | each))
words = st.text() | st.sampled_from(
    [*options._NEEDS, "--", "--quiet", "0", "1h", "all", "skip", "--slots=²", "-scheme"]
)
numbers = st.sampled_from(["", "0", "-1", "1", str(os.getpid()), str(2**31), "9" * 5000, "1 2", "nan", "²", NAME])
owner_names = st.sampled_from(
    ["pid", "token", "key", "started", "gate_job", "gate_dir", "gate_pids", "gate_space", "gate_stamp"]
)
owners = st.binary() | st.dictionaries(owner_names, numbers | st.text()).map(
    lambda each: "".join(f"{name}={value}\n" for name, value in each.items()).encode()
)


@fuzz
@given(st.lists(st.binary() | records.map(lambda body: len(body).to_bytes(4) + body)))
def test_the_decoder(chunks):
    decoder = wire.Decoder()
    with suppress(wire.WireError):
        for chunk in chunks:
            assert all(message["v"] == wire.VERSION for message in decoder.feed(chunk))
            assert len(decoder._buffer) < 4 + wire.MAX_BYTES


@fuzz
@given(st.lists(st.text(), max_size=4), st.integers(1, 9))
def test_messages_survive_any_split(labels, size):
    stream, decoder = b"".join(wire.frame("x", label=label) for label in labels), wire.Decoder()
    messages = [each for at in range(0, len(stream), size) for each in decoder.feed(stream[at : at + size])]
    assert [message["label"] for message in messages] == labels


@fuzz
@given(st.lists(words, max_size=6))
def test_the_option_parser(arguments):
    with suppress(GateError, SystemExit):
        parsed = options.parse(arguments)
        assert parsed.command == arguments[-len(parsed.command) :] and parsed.label.isprintable()
        assert 0 <= (parsed.timeout_s or 0) <= text.LONGEST_S


@fuzz
@given(st.sampled_from([*tools.TOOLS, "xcrun"]), st.lists(words, max_size=5))
def test_the_tool_reader(name, arguments):
    call = tools.read([name, *arguments])
    assert not (call.heavy and call.question) and all(call.outputs())


@fuzz
@given(
    st.binary() | st.builds("{} = {}".format, st.sampled_from(list(settings.KEYS)), numbers | st.text()).map(str.encode)
)
def test_the_settings_reader(data):
    with suppress(GateError):
        assert 1 <= settings.parse(data).get("slots", 1) <= settings.MAX_SLOTS


@fuzz
@given(st.text(min_size=1), st.text(min_size=1))
def test_keys_share_a_folder_only_if_they_are_the_same(one, other):
    assert "/" not in keys.stem(one) and len(keys.stem(one).encode()) <= 200
    assert (keys.stem(one).lower() == keys.stem(other).lower()) == (text.fold(one) == text.fold(other))


@fuzz
@given(pid=st.binary() | numbers.map(str.encode), signature=st.text(min_size=1) | numbers, record=records, owner=owners)
def test_the_readers_of_entries_records_and_owners(pid, signature, record, owner):
    with tempfile.TemporaryDirectory() as folder:
        gate, lock = Gate(f"{folder}/gate"), Path(folder, "k.lock")
        gate.prepare()
        for entry in (Path(gate.slots, "slot.0"), Path(gate.queue, "t.1")):
            entry.mkdir()
            (entry / "pid").write_bytes(pid)
            os.utime(entry / "pid", (time.time() - 10,) * 2)
            with suppress(OSError, ValueError):
                (entry / "job").symlink_to(signature)
        lock.mkdir()
        (lock / "owner").write_bytes(owner)
        for path in (f"{gate.held}/{NAME}", f"{gate.done}/abcdef", gate.usual, gate.parsed_settings, gate.pause):
            Path(path).write_bytes(record)

        view = View(Policy(gate))
        assert all(view.why(job, verdict).isprintable() for job, verdict in view.line)
        recovery.recover(gate, [job for job in view.holders if job.gone], [folder])
        with keys.Lock(str(lock)) as opened:
            assert view.locked_out(Job(), "key:k", opened.holder("k"))
        intake.absorb(gate, print)
        assert not os.listdir(gate.done)
