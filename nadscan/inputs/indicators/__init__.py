"""Read lists of addresses and domains to look for, and match traffic against them."""
