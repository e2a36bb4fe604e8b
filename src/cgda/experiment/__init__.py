"""What is compared: the arms, the pools that they read, and the claims that they test."""
