"""PPO and P-DQN for actions over time, where the dynamics are known and outcomes have chances."""
