"""Each public module compares one part of Burnish with its Python peer, and exits non-zero when they differ."""
