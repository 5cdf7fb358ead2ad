"""Read inputs that are still being written: pipes, growing files and network interfaces."""
