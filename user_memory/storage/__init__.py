"""The store interface and its three implementations."""
