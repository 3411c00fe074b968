"""Planning for actions over time: looking ahead, proving, and following a policy's outcomes."""
