"""The programs that coding agents run without knowing it. They start on every shell call, so they import little."""
