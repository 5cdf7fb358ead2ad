"""Read packet captures, decode their packets and assemble them into flows."""
