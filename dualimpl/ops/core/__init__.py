"""What every operator shares: validation, and the way from a call to its back end."""
