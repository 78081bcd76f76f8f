"""Erasure: the one operation that destroys. Every door erases through `erasing.erase`."""
