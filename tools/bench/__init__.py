"""Times Burnish beside TRL on the same work, on this machine."""
