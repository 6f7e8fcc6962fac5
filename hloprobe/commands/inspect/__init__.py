"""`show`, `diff`, `passes`, `why` and `doctor`, which only look."""
