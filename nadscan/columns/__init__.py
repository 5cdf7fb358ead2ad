"""The columns of the two papers' data sets, which both their readers and their schemas use."""
