"""Statistics on plain series. A result that cannot be had is NaN and comes with a reason."""
