"""How far past its planned value each step may go, with approval proved to hold."""
