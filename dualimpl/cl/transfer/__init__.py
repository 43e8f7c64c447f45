"""Moving data between the host and a device, and the memory that is kept for it."""
