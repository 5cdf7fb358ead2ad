"""Turn a log's records into bidirectional flows (biflows, RFC 5103)."""
