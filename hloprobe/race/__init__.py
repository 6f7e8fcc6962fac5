"""Plans and compiles settings, and times them until a goal is met."""
