"""The shipped networks: what they see, and how they are run. `training/` makes them."""
