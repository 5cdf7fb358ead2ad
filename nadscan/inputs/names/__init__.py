"""Give flows the names that DNS, TLS and HTTP show for them."""
