"""Jumps give NUTS no gradient, so Stan sums over the gaps between rows and the jumps are drawn afterwards."""
