"""Find names and protocol facts in payloads, mostly in compiled code.

Payloads are an attacker's bytes. Every read is checked against the end of the payload, and every
loop moves forward. Compiled code only finds a text; Python then reads each distinct one once.
"""
