"""What an agent is told: the context for a prompt, and the people in a user's memories."""
