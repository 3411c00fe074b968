"""Beam search and tightening over the MDP's transition, and the methods built on them."""
