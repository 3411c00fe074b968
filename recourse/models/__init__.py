"""The user's model behind one batched call, and exact, fast copies of it."""
