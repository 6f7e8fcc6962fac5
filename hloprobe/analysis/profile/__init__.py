"""Where one program spends its time, memory and compile time."""
