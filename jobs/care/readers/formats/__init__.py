"""Records to conversations, rows and calls. `catalogue` lists the formats."""
