"""The one driver: a host loop over a compiled segment, on every core, device and host."""
