"""What to try next. A strategy sees an executor and measurements, never a process, a platform's name or a folder."""
