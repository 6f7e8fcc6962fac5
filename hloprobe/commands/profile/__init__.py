"""`profile`: time, memory and compile time by line."""
