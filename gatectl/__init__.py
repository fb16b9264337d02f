"""gatectl: inspects and steers the gate. One module for each command or small family."""
