"""Why did that happen? The history of groups and transactions, and findings from traffic."""
