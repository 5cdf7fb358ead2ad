"""The scan of finished input, in tasks over the chunks of its timeline."""
