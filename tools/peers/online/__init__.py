"""Short jobs of the online methods on fixed rollouts, and their right answers from TRL or from PPO's formulas."""
