"""Read flow logs. Each tool's log format is declared once, as a dialect."""
