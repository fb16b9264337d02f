name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, ubuntu-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      # The tests copy Python under other names. A framework's Python is a stub that would change the name back.
      UV_PYTHON_PREFERENCE: only-managed
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Let bubblewrap make user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
  launchd:
    runs-on: macos-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install . && uv tool dir --bin >> "$GITHUB_PATH"
      - name: Install, stop, start, crash and uninstall under the real launchd
        run: |
          is() { gatectl status --json | jq -e ".daemon == $1" > /dev/null; }
          becomes() { for _ in $(seq 20); do is "$1" && return; sleep 0.5; done; return 1; }
          gatectl install; gatectl install; is true
          gatectl doctor
          launchctl stop local.gated; becomes false; sleep 3; is false
          gate-run -- true
          launchctl start local.gated; becomes true
          gatectl stop; is false
          gatectl start; is true
          launchctl kill SIGKILL "gui/$UID/local.gated"; sleep 2; is true
          gatectl drill
          gatectl uninstall; becomes false
  simulator:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install . && uv tool dir --bin >> "$GITHUB_PATH"
      - name: Set up the service and the shims
        run: |
          gatectl setup
          gatectl status --json | jq -e .daemon
      - name: Build and test a tiny app on a simulator, and check the limit, the device's lock and its memory
        run: gatectl drill --simulator
      - if: always()
        run: gatectl history; gatectl doctor
