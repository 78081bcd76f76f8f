"""Recording a coding agent's conversations from its transcripts."""
