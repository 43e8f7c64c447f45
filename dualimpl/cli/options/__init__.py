"""A module for each command, with its `SUMMARY` and `add_options`. None imports anything heavy."""
