"""Makes the tables from which the convolution chooses its tiles."""
