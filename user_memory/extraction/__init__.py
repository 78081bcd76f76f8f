"""Finding the lasting facts in a message, on this machine and with no chat model."""
