"""The public primitives: each checks its arrays, computes, and hands back the same array type."""
