"""Where the review queue and stewards' decisions are kept, and how a run draws on them and adds to them."""
