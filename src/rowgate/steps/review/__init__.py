"""Review as an evaluation sees it: stewards' decisions go in, and quarantined rows come out for the queue."""
