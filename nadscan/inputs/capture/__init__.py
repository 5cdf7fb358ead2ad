"""Packet captures: containers, decoding and the flow table."""
