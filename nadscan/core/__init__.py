"""The types that every stage shares: the flow record, addresses, ports, tables and errors."""
