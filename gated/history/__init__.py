"""The record of past jobs. A job leaves a note in the gate folder; others move the notes into SQLite later."""
