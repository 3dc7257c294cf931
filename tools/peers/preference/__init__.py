"""Short jobs of the preference methods on the golden models, and their right answers from TRL or from a formula."""
