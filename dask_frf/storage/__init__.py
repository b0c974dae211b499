"""Local and remote folders, and writes that leave their data whole or detectably not."""
