"""Remember incidents, and the flows that later ones may build on, from one scan to the next."""
