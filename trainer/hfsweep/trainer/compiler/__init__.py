"""A small model's step as machine code for a CPU: `tracing`, then `fusion`, `cpp` and `program`.

Inductor would do this too, but it takes ten times as long to compile, and its step is slower.
docs/performance.md has the comparison.
"""
