"""What the learners share. Counts go in and new tokens come out; nothing here reads a store."""
