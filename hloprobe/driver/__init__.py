"""Opens or resumes the run that a command works on."""
