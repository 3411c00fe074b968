"""Who gets approval and recourse, and how far the model and the method can be trusted."""
