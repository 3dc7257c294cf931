"""What several tools need. It imports nothing else of tools/."""
