"""What every device shares: the loop, seeding, fixed-point totals and the planner."""
