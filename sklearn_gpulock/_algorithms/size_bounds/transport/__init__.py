"""Labels the rows on which rounds stall, by a method that depends on no scale of the costs."""
