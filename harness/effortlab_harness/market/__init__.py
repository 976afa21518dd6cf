"""Market data: prices, news, companies and membership, read as they come."""
