"""Put server-sent events back together as the reply that an unstreamed call would have got."""
