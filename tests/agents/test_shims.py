"""Shims queue builds, and nothing else."""

import shlex
import shutil
import sys

import pytest

from gatectl.installing import launcher
from gated import tools
from tests.rigs.world import PROGRAMS, RELEASED, until


def shimmed(world, *names):
    world.ctl("shims", "install", *names)
    shims = world.ctl("shims", "path").strip()
    world.env |= {"PATH": f"{shims}:{world.env['PATH']}", "IOS_GATE_TIMEOUT": "0"}
    return shims


def test_a_build_queues_a_question_passes_and_shims_nest(either):
    either.open().on_path("cargo", 'echo "cargo $* ${GATE_SLOT:-ungated}"')
    either.on_path("gradle", "cargo build")
    shimmed(either)
    assert either.run("gradle", "test").stdout == "cargo build 0\n"
    either.call("holder").runs()
    assert either.run("cargo", "--version", "").stdout == "cargo --version  ungated\n"
    assert "did not run" in either.refusal("cargo", "build", status=75)


def test_a_shim_finds_the_tool_at_run_time_and_never_itself(world):
    shims = shimmed(world, "tuist")
    (world.root / "alias").symlink_to(shims)
    world.env["PATH"] = f"{shims}:{world.root}/alias:{shims}/:/usr/bin:/bin:{world.root}/late"
    assert "tuist: command not found" in world.refusal("tuist", "build", status=127)
    world.program("late/tuist", "echo late")
    assert world.run("tuist", "build").stdout == "late\n"


def test_a_question_sees_the_callers_environment_and_needs_no_gate(world):
    world.on_path("tuist", "env | grep -v -e ^__CF_USER_TEXT_ENCODING=; kill -PIPE $$")
    env = {"LANG": None, "GATE_DIR": "/nonexistent/gate", "IOS_GATE_TIMEOUT": "0"}
    direct = world.run("tuist", "version", env=env)
    shimmed(world, "tuist")
    shim = world.run("tuist", "version", env=env)
    assert (sorted(shim.stdout.split()), shim.returncode) == (sorted(direct.stdout.split()), direct.returncode)


def test_a_users_own_rule(world):
    world.open().on_path("pants", "echo ${GATE_SLOT:-ungated}")
    assert "gatectl set shims.pants" in world.refusal("gatectl", "shims", "install", "pants")
    assert "bare name" in world.refusal("gatectl", "shims", "install", "../make")
    world.ctl("set", "shims.pants", "build,test")
    shimmed(world, "pants")
    results = [world.run("pants", *words.split()).stdout for words in ("build //app", "query //app", "test --help")]
    assert results == ["0\n", "ungated\n", "ungated\n"]
    world.ctl("shims", "remove")
    assert world.run("pants", "build").stdout == "ungated\n"


@pytest.mark.needs("make")
def test_a_real_recursive_make_is_queued_by_its_shim(either):
    (either.open().root / "Makefile").write_text("all:\n\t+@make -s inner\ninner:\n\t@echo slot $$GATE_SLOT > built\n")
    shimmed(either, "make")
    holder = either.call("holder").runs()
    make = either.spawn(["make", "-j2"], env={"IOS_GATE_TIMEOUT": None})
    assert until(lambda: either.status()["waiting"])[0]["label"] == "make"
    holder.finish()
    assert make.wait(30) == 0 and (either.root / "built").read_text() == "slot 0\n"


def test_a_wrapper_that_searches_path_too_makes_no_loop(world):
    world.on_path("cargo", 'echo "real $*"')
    world.program("wrap/cargo", 'for each in $(which -a cargo); do [ "$each" = "$0" ] || exec "$each" "$@"; done')
    world.env["PATH"] = f"{world.root}/wrap:{world.env['PATH']}"
    shimmed(world, "cargo")
    assert [world.run("cargo", word).stdout for word in ("-V", "build")] == ["real -V\n", "real build\n"]


@pytest.mark.parametrize(
    ("line", "hashes"),
    [
        ("/usr/bin/xcodebuild -version", True),
        ("bundle exec fastlane beta", True),
        ("env -u A B=/bin/time nice -n 5 timeout -s KILL 5m xcrun swift build", True),
        ("mise x tuist@4 -- tuist build", True),
        ("./a=b/swift build", True),
        ("env A=/bin/swift make swift", False),
        ("env -u swift cargo build", False),
        ("bundle install", False),
        ("env", False),
    ],
)
def test_a_tool_that_hashes_its_environment_is_seen_behind_its_runners(line, hashes):
    assert tools.hashes_environment(shlex.split(line)) == hashes


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    "line", ["swift build", "gate-run bin/swift", "gate-run sh -c 'swift build'", "gate-run sh -c 'swift --version'"]
)
def test_swift_gets_no_variable_that_varies(world, line):
    world.open().on_path("swift", "env")
    (world.root / "Package.swift").touch()
    shimmed(world, "swift")
    first, second = (world.run(*shlex.split(line)).stdout for _ in range(2))
    assert first == second and "HOME=" in first


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize(
    "line", ["swift build", "swift package resolve", "gate-run swift build", "gate-run bin/swift build"]
)
def test_swift_finds_itself_on_path_and_not_its_shim(world, line):
    world.open().on_path("swift", "command -v swift")
    shimmed(world, "swift")
    assert world.run(*line.split()).stdout == f"{world.root}/bin/swift\n"


def test_a_call_under_swift_is_nested_without_the_variable(either):
    either.open().on_path("swift", "gate-run --timeout 0 echo nested")
    assert either.run("gate-run", "swift", "build").stdout == "nested\n"


@pytest.mark.parametrize("word", ["build", "--version"])
@pytest.mark.parametrize("variable", ["PYTHONHOME", "PYTHONPATH"])
def test_python_settings_reach_the_tool_and_spare_its_shim(world, variable, word):
    for module in ("encodings", "gated"):
        world.program(f"theirs/{module}/__init__.py", "raise ImportError")
    world.open().on_path("cargo", f"echo ${variable}")
    shimmed(world, "cargo")
    assert world.run("cargo", word, env={variable: "theirs", "HOME": str(world.root)}).stdout == "theirs\n"


def changed_by_a_shim(world, env):
    """The variables in which it makes a difference. On macOS, starting Python adds one."""
    world.on_path("tuist", "")
    (world.root / "bin/tuist").unlink()
    (world.root / "bin/tuist").symlink_to(shutil.which("env"))
    (world.root / "tuist").symlink_to("gate-shim")
    direct, through = (set(world.run(each, "-0", env=env).stdout.split("\0")) for each in ("bin/tuist", "./tuist"))
    assert len(direct) > 1
    return {each.partition("=")[0] for each in direct ^ through} - {"__CF_USER_TEXT_ENCODING"}


@pytest.mark.parametrize("folder", ['it\'s a "$b" \\c', "long" * 60], ids=["signs", "long"])
def test_the_launcher_starts_a_python_at_any_path(world, folder):
    (world.root / folder).symlink_to(sys.prefix)
    launcher.write(world.root / "gate-shim", f"{world.root}/{folder}/bin/python")
    assert changed_by_a_shim(world, {"PYTHONHOME": "/nowhere"}) <= {"PWD", "SHLVL", "_"}


@pytest.mark.parametrize("through_env", [False, True])
def test_the_launcher_leaves_no_trace(world, through_env):
    env = {"odd.name": "1", "PWD": "/stale", "SHLVL": "0", "IFS": ":", "_": "a 'b", "SHELLOPTS": "xtrace", "LANG": None}
    launcher.write(world.root / "gate-shim", sys.executable, through_env=through_env)
    assert changed_by_a_shim(world, env) == set()


def test_the_launcher_that_the_last_release_wrote_leaves_no_trace(world):
    text = (RELEASED / "setup-4/share/gate-shim.txt").read_text().replace("/opt/gated/bin", str(PROGRAMS))
    world.program("gate-shim", "").write_text(text)
    assert changed_by_a_shim(world, {"LC_ALL": "C", "SHLVL": "0"}) == set()


def test_a_shim_is_silent_about_a_locale_that_is_not_installed(world):
    world.on_path("cargo", "echo $LC_ALL")
    shimmed(world, "cargo")
    result = world.run("cargo", "--version", env={"LC_ALL": "xx_XX.UTF-8"})
    assert (result.stdout, result.stderr) == ("xx_XX.UTF-8\n", "")


def test_once_gated_is_gone_a_search_of_path_skips_its_shims(world):
    world.on_path("cargo", 'echo "real $*"')
    link = world.root / shimmed(world, "cargo") / "cargo"
    (world.root / "installation").mkdir()
    target = launcher.link_target(link.resolve(), world.root / "installation")
    link.unlink()
    link.symlink_to(target)
    assert world.run("sh", "-c", "command -v cargo").stdout == f"{link}\n"
    (world.root / "installation").rmdir()
    assert world.run("sh", "-c", "cargo build").stdout == "real build\n"
    assert "an installation that is gone" in world.run("gatectl", "doctor").stdout


def test_a_link_to_the_installers_script_works_and_is_replaced(world):
    world.open().on_path("cargo", "echo ran")
    link = world.root / shimmed(world, "cargo") / "cargo"
    link.unlink()
    link.symlink_to(PROGRAMS / "gate-shim")
    assert world.run("cargo", "build").stdout == "ran\n" and "earlier version" in world.run("gatectl", "doctor").stdout
    world.ctl("shims", "install")
    assert world.run("cargo", "build", env={"PYTHONHOME": "/nowhere"}).stdout == "ran\n"


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("tool", ["maestro", "simctl", "gradlew", "mvnw"])
def test_a_known_tool_that_gets_no_shim_by_default_gets_one_by_name(world, tool):
    world.open().on_path(tool, "echo ran")
    link = world.root / shimmed(world) / tool
    assert not link.exists()
    world.ctl("shims", "install", tool)
    assert world.run(link, "--version").stdout == "ran\n"


def test_xcrun_gets_a_shim_only_by_name(world):
    world.open().on_path("xcrun", "echo ran")
    world.on_path("xcodebuild", "echo ran")
    link = world.root / shimmed(world) / "xcrun"
    world.ctl("setup", "claude")
    assert not link.is_symlink() and "xcrun" not in world.run("gatectl", "doctor").stdout
    world.ctl("shims", "install", "xcrun")
    world.ctl("shims", "install")
    world.call("holder").runs()
    assert world.run("xcrun", "simctl", "list").stdout == "ran\n"
    assert "did not run" in world.refusal("xcrun", "xcodebuild", "test", status=75)
    assert "earlier version" not in world.run("gatectl", "doctor").stdout


@pytest.mark.parametrize("tool", ["xcodebuild", "xcrun"])
def test_the_interpreter_of_an_apple_tools_shim_is_the_systems_own(world, tool):
    """`arch -x86_64` demands that architecture of a script's interpreter, and only Apple's programs have them all."""
    first_line = (world.root / shimmed(world, tool) / tool).read_text().splitlines()[0]
    assert first_line.split()[0] == "#!/usr/bin/env" and len(first_line) < 256  # which is all that Linux reads


@pytest.mark.parametrize(("tool", "heavy"), [("./gradlew", "build"), ("./mvnw", "verify")])
def test_the_launcher_gates_a_tool_that_is_called_by_path(world, tool, heavy):
    world.open().program(tool, 'echo "$0 $*"')
    launcher = str((world.root / shimmed(world)).with_name("gate-shim"))
    assert world.run(launcher, "--as", tool, heavy).stdout == f"{tool} {heavy}\n"
    world.call("holder").runs()
    assert world.run(launcher, "--as", tool, "--version").stdout == f"{tool} --version\n"
    assert "did not run" in world.refusal(launcher, "--as", tool, heavy, status=75)
    assert "not found" in world.refusal(launcher, "--as", "./absent", heavy, status=127)
    assert "--as PATH" in world.refusal(launcher, "--as", status=125)


HANDS_BACK = 'for each in $(which -a cargo); do [ "$each" = "$0" ] || exec "$each" {}; done'


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("form", ["$* --locked", "+nightly $*", "--config a $*", "$* A=1"])
def test_a_wrapper_that_adds_to_the_call_does_so_once(world, form):
    world.open().on_path("cargo", 'echo "$*"')
    world.program("wrap/cargo", HANDS_BACK.format(form))
    world.env["PATH"] = f"{world.root}/wrap:{world.env['PATH']}"
    shimmed(world, "cargo")
    assert world.run("cargo", "build").stdout == form.replace("$*", "build") + "\n"


@pytest.mark.parametrize("word", ["build", "--version", "xtask"])
def test_a_wrapper_that_clears_the_environment_makes_no_loop(world, word):
    kept = " ".join(f'{name}="${name}"' for name in world.env)
    world.open().on_path("cargo", 'echo "real $*"')
    world.program("wrap/cargo", HANDS_BACK.replace("exec", f"exec env -i {kept}").format('"$@"'))
    world.env["PATH"] = f"{world.root}/wrap:{world.env['PATH']}"
    shimmed(world, "cargo")
    assert world.run("cargo", word).stdout == f"real {word}\n"


@pytest.mark.parametrize("word", ["build", "xtask"])
def test_a_tool_that_calls_itself_with_an_option_gets_the_same_tool(world, word):
    world.open().on_path("cargo", 'if [ "$2" ]; then echo own; else cargo "$1" --again; fi')
    world.env["PATH"] += f":{world.program('late/cargo', 'echo other').parent}"
    shimmed(world, "cargo")
    assert world.run("cargo", word).stdout == "own\n"


@pytest.mark.needs("make")
def test_a_make_that_calls_itself_with_a_clean_environment_gets_the_same_make(world):
    kept = " ".join(f'{name}="$${name}"' for name in world.env)
    (world.open().root / "Makefile").write_text(
        f"all:\n\t@[ $(CLEAN) ] && echo clean || env -i {kept} make -s CLEAN=1\n"
    )
    world.program("late/make", "echo other")
    world.env["PATH"] += f":{world.root}/late"
    shimmed(world, "make")
    assert world.run("make", "-s").stdout == "clean\n"


@pytest.mark.needs("make")
def test_a_make_that_calls_itself_by_name_gets_the_same_make(world):
    (world.open().root / "Makefile").write_text("all:\n\t@[ $$MAKELEVEL = 8 ] && echo deep || make -s\n")
    world.program("late/make", "echo other")
    world.env["PATH"] += f":{world.root}/late"
    shimmed(world, "make")
    assert world.run("make", "-s").stdout == "deep\n"


def test_clean_takes_its_lock_and_no_slot(either):
    either.open().on_path("cargo", 'echo "$*"')
    shimmed(either, "cargo")
    either.call("holder", "--protect", "one/debug").runs()
    assert either.run("cargo", "clean", "--target-dir", "two").stdout == "clean --target-dir two\n"
    assert "did not run" in either.refusal("cargo", "clean", "--target-dir", "one", status=75)


def test_the_list_shows_what_is_shimmed_and_what_could_be(world):
    world.on_path("bazel", "true")
    world.on_path("go", "true")
    shimmed(world, "bazel")
    rows = [line.split() for line in world.ctl("shims", "list").splitlines()]
    assert rows[1] == ["bazel", "shimmed", f"{world.root}/bin/bazel"]
    assert ["go", "available", f"{world.root}/bin/go"] in rows


def test_mise_never_finds_a_shim_first_on_its_path(world):
    world.on_path("mise", "command -v mise")
    assert not (world.root / shimmed(world) / "mise").exists()
    shimmed(world, "mise")
    assert world.run("mise", "reshim").stdout == f"{world.root}/bin/mise\n"


def test_broken_settings_stop_only_a_call_that_might_need_them(world):
    world.on_path("cargo", "echo ran")
    shimmed(world, "cargo")
    world.settings.write_text("[shims]\ncargo = ")
    assert world.run("cargo", "fmt").stdout == "ran\n" and "config.toml" in world.refusal("cargo", "frobnicate")
