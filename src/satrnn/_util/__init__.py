"""What any program needs: errors, checks, atomic writes, progress and threads."""
